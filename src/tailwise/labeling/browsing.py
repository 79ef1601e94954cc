"""Looking through the images by class, confidence, folder and flag."""

import posixpath
from dataclasses import dataclass

import numpy as np

from tailwise.core.errors import UserError
from tailwise.data.page_rows import How
from tailwise.labeling.book import NO_CLASS, Labeling
from tailwise.labeling.collection import Collection
from tailwise.labeling.guesses import Guesses


@dataclass(frozen=True)
class Folders:
    names: list[str]
    numbers: np.ndarray  # of each image's folder

    @classmethod
    def of(cls, collection: Collection) -> "Folders":
        index: dict[str, int] = {}
        numbers = [index.setdefault(posixpath.dirname(name), len(index)) for name in collection.catalog.names]
        return cls(list(index), np.array(numbers, np.int32))

    def under(self, folder: str) -> np.ndarray:
        return np.array([f"{name}/".startswith(f"{folder.strip('/')}/") for name in self.names])[self.numbers]


@dataclass(frozen=True)
class BrowseFilter:
    name: str = ""  # the label, or for an image without one the guess
    least: float = 0.0  # confidence
    most: float = 1.0
    folder: str = ""
    flag: str = "unlabeled"
    order: str = "surest"

    def matches(
        self, labeling: Labeling, guesses: Guesses | None, folders: Folders, unreadable: list[int]
    ) -> np.ndarray:
        """The images, in order."""
        size = len(labeling.labels)
        guesses = guesses or Guesses.blank([""], size)
        damaged, labeled = np.isin(np.arange(size), unreadable), labeling.labels != NO_CLASS
        flags = {
            "all": lambda: np.ones(size, bool),
            "unlabeled": lambda: ~labeled & ~damaged,
            "unfamiliar": lambda: ~labeled & (guesses.outlier_scores > 1),
            "labeled": lambda: labeled,
            "bulk": lambda: labeling.marked(How.BULK),
            "corrected": lambda: labeling.marked(How.CORRECTED),
            "skipped": lambda: labeling.marked(How.SKIPPED, How.REMOVED),
            "unreadable": lambda: damaged,
        }
        if self.flag not in flags or self.order not in ("surest", "least-sure", "name"):
            raise UserError("There is no such flag or order.")
        chosen = flags[self.flag]() & (guesses.confidence >= self.least) & (guesses.confidence <= self.most)
        if self.name:
            number = labeling.numbers_of([self.name])[0]
            chosen &= (np.where(labeled, labeling.labels, guesses.choice(labeling)) == number) & (number != NO_CLASS)
        if self.folder:
            chosen &= folders.under(self.folder)
        images = np.flatnonzero(chosen)
        if self.order == "name":
            return images
        confidence = np.where(guesses.scored[images], guesses.confidence[images], np.nan)  # sorted last either way
        return images[np.argsort(-confidence if self.order == "surest" else confidence, kind="stable")]

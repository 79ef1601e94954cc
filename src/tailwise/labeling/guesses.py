"""What a model makes of each image: the page's own head, or a saved run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys
from tailwise.labeling.book import NO_CLASS, Labeling
from tailwise.runs.saved import SavedRun
from tailwise.stats.top_classes import TopClasses

KEPT = 4  # likeliest classes of each image; the page shows two, and the audit's estimate needs no more to hold
_RUN_BATCH = 1024  # images that are hashed at a time


@dataclass(frozen=True)
class Guesses:
    """Each array has a row for each image of the collection. Probabilities are for equally likely classes."""

    classes: list[str]  # as they were named when the model was fitted
    top: TopClasses
    outlier_scores: np.ndarray
    scored: np.ndarray
    learned: np.ndarray  # the class that a run was trained to give the image, or NO_CLASS

    @classmethod
    def blank(cls, classes: list[str], size: int) -> "Guesses":
        shape = size, min(KEPT, len(classes))
        top = TopClasses(np.zeros(shape, np.int32), np.zeros(shape, np.float32), len(classes))
        return cls(classes, top, np.zeros(size, np.float32), np.zeros(size, bool), np.full(size, NO_CLASS, np.int32))

    def add(self, images: np.ndarray, logits: torch.Tensor, outlier_scores: np.ndarray) -> None:
        best, classes = logits.topk(self.top.classes.shape[1])
        self.top.classes[images] = classes.numpy()
        self.top.likelihoods[images] = (best - logits.logsumexp(1, keepdim=True)).exp().numpy()
        self.outlier_scores[images], self.scored[images] = outlier_scores, True

    def choice(self, labeling: Labeling, rank: int = 0, images: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The likeliest class, or the next, among the page's classes of today. NO_CLASS where there is none."""
        numbers = labeling.numbers_of(self.classes)[self.top.classes[images, rank]]
        return np.where(self.scored[images], numbers, NO_CLASS)

    @property
    def confidence(self) -> np.ndarray:
        return self.top.likelihoods[:, 0]


def guesses_of_run(run: SavedRun, catalog: Catalog, order: np.ndarray) -> Iterator[tuple[int, Guesses]]:
    """How many images of `order` are done, and the guesses so far."""
    guesses, done = Guesses.blank(run.predictor.classes, len(catalog)), 0
    for images in np.split(order, range(_RUN_BATCH, len(order), _RUN_BATCH)):
        batch = catalog.take(images)
        if run.labeled:
            guesses.learned[images] = run.labeled.known_labels(content_keys(batch))
        for scores in run.predictor.scores(batch):
            sound = np.array([not error for error in scores.errors], bool)
            logits = torch.from_numpy(scores.logits[sound])
            guesses.add(images[scores.rows[sound]], logits, scores.outlier_scores[sound])
            done += len(scores.rows)
            yield done, replace(guesses, scored=guesses.scored.copy())

"""Which images the Label screen shows, in each of its views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailwise.labeling.book import Labeling
from tailwise.labeling.outlook import Outlook

PAGE_SIZE = 40  # fits a laptop's screen at about 100 pixels an image
GROUP_SIZE = 5  # a larger group has more strays to take out, and teaches hardly more


@dataclass(frozen=True)
class Page:
    images: np.ndarray
    groups: np.ndarray | None = None  # of each image, where the page asks for names and offers no guesses


@dataclass(frozen=True)
class Pages:
    outlook: Outlook
    labeling: Labeling  # may be newer than the outlook
    passed: Sequence[int] = ()  # images that the user has paged past

    @cached_property
    def available(self) -> np.ndarray:
        available = self.outlook.offered & self.labeling.untouched
        available[list(self.passed)] = False
        return available

    def useful(self) -> Page:
        """Sorted by guess, so that a stray stands out."""
        outlook = self.outlook
        if outlook.useful is None or outlook.guesses is None:
            return self.groups()
        images = outlook.useful.best(PAGE_SIZE, self.available, self.labeling, outlook.likeness)
        guesses = outlook.guesses.choice(self.labeling, images=images)
        return Page(images[np.lexsort((-outlook.guesses.confidence[images], guesses))])

    def groups(self) -> Page:
        likeness = self.outlook.likeness
        seeds = self.outlook.strange.best(PAGE_SIZE // GROUP_SIZE, self.available, self.labeling, likeness)
        group_of: dict[int, int] = {}
        for number, nearest in enumerate(likeness.nearest(seeds, self.available, PAGE_SIZE).tolist()):
            group_of |= dict.fromkeys([image for image in nearest if image not in group_of][:GROUP_SIZE], number)
        return Page(np.array(list(group_of), int), np.array(list(group_of.values()), int))

    def guessed_as(self, name: str, *, surest_first: bool) -> Page:
        guesses = self.outlook.guesses
        if guesses is None or name not in self.labeling.classes:
            return Page(np.zeros(0, int))
        images = np.flatnonzero(self.available & (guesses.choice(self.labeling) == self.labeling.classes.index(name)))
        order = np.argsort(-guesses.confidence[images] if surest_first else guesses.confidence[images], kind="stable")
        return Page(images[order[:PAGE_SIZE]])

    def like(self, image: int) -> Page:
        if not self.outlook.likeness.placed[image]:
            return Page(np.zeros(0, int))
        return Page(self.outlook.likeness.nearest(np.array([image]), self.available, PAGE_SIZE)[0])

"""The images from which the next pages are picked: those that teach the most for the keys that they cost.

A right guess costs the user nothing, and a wrong one a click or two. So a page covers the classes with the fewest
labels, as `suggest` does, but prefers the images that the head will probably get right.
"""

from dataclasses import dataclass

import numpy as np

from tailwise.labeling.book import NO_CLASS, Labeling
from tailwise.labeling.guesses import Guesses
from tailwise.labeling.head import MOST_LABELS
from tailwise.labeling.likeness import Likeness
from tailwise.stats.active_sampling import cover, draw_candidates, reach_of
from tailwise.stats.outliers import nearest_distances
from tailwise.stats.strata import stratified_sample

LENGTH = 1500  # they are compared pair by pair for each page
FEW_LABELS = 3  # added to each class's count, so that a single label does not take the whole page
GLANCE = 0.1  # the price of an image whose guess is surely right, where a wrong one costs 1 more
THRIFT = 0.5  # the power of that price: at 1 new classes are found later, and at 0 each page takes more keys
STRANGENESS = 4  # the power of the outlier score by which an image counts towards a new group


@dataclass(frozen=True)
class Shortlist:
    images: np.ndarray
    weights: np.ndarray  # the need that each stands for
    prices: np.ndarray
    gaps: np.ndarray  # to the nearest labeled image
    labeled: np.ndarray  # the mask that the gaps were measured to

    @classmethod
    def useful(cls, free: np.ndarray, labeling: Labeling, likeness: Likeness, guesses: Guesses) -> "Shortlist":
        top, counts = guesses.top.take(free), labeling.counts[labeling.numbers_of(guesses.classes)]
        need = (top.likelihoods / (counts + FEW_LABELS).astype(np.float32)[top.classes]).sum(axis=1)
        return cls._drawn(free, need, (GLANCE + 1 - top.likelihoods[:, 0]) ** THRIFT, labeling, likeness)

    @classmethod
    def strange(cls, free: np.ndarray, labeling: Labeling, likeness: Likeness, guesses: Guesses | None) -> "Shortlist":
        """For groups that match no class."""
        need = np.ones(len(free)) if guesses is None else 1e-6 + guesses.outlier_scores[free].clip(0, 2) ** STRANGENESS
        return cls._drawn(free, need, np.ones(len(free)), labeling, likeness)

    @classmethod
    def _drawn(
        cls, free: np.ndarray, need: np.ndarray, prices: np.ndarray, labeling: Labeling, likeness: Likeness
    ) -> "Shortlist":
        places, weights = draw_candidates(need, LENGTH, np.random.default_rng(labeling.revision))
        labeled = (labeling.labels != NO_CLASS) & likeness.placed
        return cls(free[places], weights, prices[places], _gaps(free[places], labeled, labeling, likeness), labeled)

    def best(self, count: int, available: np.ndarray, labeling: Labeling, likeness: Likeness) -> np.ndarray:
        """Of the mask `available`. It allows for the labels that were given after the list was drawn."""
        kept = available[self.images]
        images, newly = self.images[kept], (labeling.labels != NO_CLASS) & likeness.placed & ~self.labeled
        if not len(images):
            return images
        gaps = np.minimum(self.gaps[kept], _gaps(images, newly, labeling, likeness))
        points = likeness.of_images(images)
        return images[cover(points, self.weights[kept], gaps, reach_of(gaps), count, prices=self.prices[kept])]


def _gaps(images: np.ndarray, labeled: np.ndarray, labeling: Labeling, likeness: Likeness) -> np.ndarray:
    anchors = np.flatnonzero(labeled)
    if not len(anchors):
        return np.ones(len(images), np.float32)  # the usual distance between two images, as the points are centred
    anchors = anchors[stratified_sample(labeling.labels[anchors], MOST_LABELS)]
    return nearest_distances(likeness.of_images(images), likeness.of_images(anchors))

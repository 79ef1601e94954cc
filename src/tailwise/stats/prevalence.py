"""From the predictions for a set of images to its counts, allowing for labels and for images of no known class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tailwise.stats.accuracy import Z95
from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.posterior import Prevalence
from tailwise.stats.quantifier import Quantifier
from tailwise.stats.shift import ShiftTest, sketch
from tailwise.stats.splits import Labels
from tailwise.stats.top_classes import TopClasses

# An unknown class is seldom flagged whole, and moves the mean by about its share of the spread within a class.
HIDDEN_PER_OUTLIER, HIDDEN_PER_SHIFT = 2.5, 4.0


@dataclass(frozen=True)
class Counts:
    prevalence: Prevalence  # of each class, and last of the images of none
    images: float  # what the shares are shares of: images, or bursts
    shifted: bool = False  # the images are no mixture of the labeled classes, so the intervals were widened

    @property
    def has_other(self) -> bool:
        return self.shifted or bool(self.prevalence.share[-1] > 0)

    def prior(self) -> np.ndarray:
        """The known classes' shares as a prior for single images, which rules no class out."""
        counts = self.prevalence.share[:-1] * self.images + 0.5
        return counts / counts.sum()

    def with_known(self, known: np.ndarray) -> "Counts":
        """These counts, and for each class that many more images that have a label."""
        found, known = self.prevalence, np.append(known, 0)
        # True counts are whole numbers, which matters in a small folder.
        low, high = (
            np.floor(found.low * self.images + 0.25),
            np.ceil(found.high * self.images - 0.25 * (self.images > 1)),
        )
        total = self.images + float(known.sum())
        shares = ((counts + known) / total for counts in (found.share * self.images, low, high))
        return Counts(Prevalence.around(*shares), total, self.shifted)

    def as_sample_of(self, population: int) -> "Counts":
        """With intervals for all of a larger set, from which these images were drawn at random."""
        found = self.prevalence
        sampling = Z95**2 * (1 / self.images - 1 / population)
        down = np.sqrt(np.square(found.share - found.low) + sampling * found.low * (1 - found.low))
        up = np.sqrt(np.square(found.high - found.share) + sampling * (found.high * (1 - found.high) + sampling))
        up[-1] *= self.has_other
        return Counts(Prevalence.around(found.share, found.share - down, found.share + up), population, self.shifted)


class ImageSummaries(NamedTuple):
    """All that counting needs of each image, in a few hundred bytes."""

    top: TopClasses
    outlier_scores: np.ndarray
    sketches: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, logits: np.ndarray, outlier_scores: np.ndarray) -> "ImageSummaries":
        return cls(TopClasses.of(logits), outlier_scores, sketch(features))

    @classmethod
    def concat(cls, parts: Sequence["ImageSummaries"]) -> "ImageSummaries":
        columns = ((part.top.classes, part.top.likelihoods, part.outlier_scores, part.sketches) for part in parts)
        classes, likelihoods, outlier_scores, sketches = map(np.concatenate, zip(*columns, strict=True))
        return cls(TopClasses(classes, likelihoods, parts[0].top.num_classes), outlier_scores, sketches)

    def take(self, rows: np.ndarray) -> "ImageSummaries":
        return ImageSummaries(self.top.take(rows), self.outlier_scores[rows], self.sketches[rows])


def part_of_burst(bursts: np.ndarray) -> np.ndarray:
    """One over the size of each image's burst."""
    _, members, sizes = np.unique(bursts, return_inverse=True, return_counts=True)
    return 1 / sizes[members]


class SetCounter:
    """Give no `features` of the labels if the encoder saw them: their means are then unlike any other images'."""

    def __init__(self, errors: HeldOut, labels: Labels, features: np.ndarray | None, detector: OutlierDetector) -> None:
        self.quantifier, self.detector = Quantifier(errors, labels), detector
        self.shift_test = None if features is None else ShiftTest(features, labels)

    def __call__(self, images: ImageSummaries, whole: Counts | None = None, worth: np.ndarray | None = None) -> Counts:
        """For a part of a set, `whole` has the counts of all of it. `worth` is what each image counts for, if not 1."""
        if not len(images.sketches):
            return Counts(Prevalence(*np.zeros((3, images.top.num_classes + 1))), 0)
        weights = self.detector.inlier_weights(images.outlier_scores)
        worth = np.ones(len(weights)) if worth is None else worth
        found = self.quantifier(images.top, weights * worth, None if whole is None else whole.prior())
        other = 1 - float(np.average(weights, weights=worth))
        # The test takes a plain mean, which is the weighted one once each image is scaled by its worth.
        scaled = (
            images.sketches * (worth / worth.mean()).astype(np.float32)[:, None] if np.ptp(worth) else images.sketches
        )
        shift = self.shift_test.shift(scaled, found) if self.shift_test else 0.0
        # Any of the hidden images may have been counted in any class, or may belong to one and have been missed.
        hidden = min(1.0, max(HIDDEN_PER_OUTLIER * other, HIDDEN_PER_SHIFT * shift))
        low, high = np.append(found.low - hidden, 0), np.append(found.high + hidden, hidden)
        shares = np.append(found.share * (1 - other), other)
        return Counts(Prevalence.around(shares, low, high), float(worth.sum()), shifted=hidden > 0)

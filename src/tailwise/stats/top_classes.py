"""Each image's few likeliest classes. Working on these alone, counting costs no more with thousands of classes."""

from typing import NamedTuple

import numpy as np

from tailwise.stats.calibration import softmax

KEPT = 12  # keeping 30 changes no count by a hundredth of its error


class TopClasses(NamedTuple):
    classes: np.ndarray  # [images, KEPT], the likeliest first
    likelihoods: np.ndarray
    num_classes: int

    @classmethod
    def of(cls, logits: np.ndarray) -> "TopClasses":
        kept = min(KEPT, logits.shape[1])
        classes = np.sort(np.argpartition(logits, -kept, axis=1)[:, -kept:])
        order = np.argsort(-np.take_along_axis(logits, classes, 1), kind="stable")
        classes = np.take_along_axis(classes, order, 1).astype(np.int32)
        return cls(classes, softmax(np.take_along_axis(logits, classes, 1)), logits.shape[1])

    @property
    def guesses(self) -> np.ndarray:
        return self.classes[:, 0]

    def take(self, rows: np.ndarray) -> "TopClasses":
        return self._replace(classes=self.classes[rows], likelihoods=self.likelihoods[rows])

    def sharpened(self, power: float) -> "TopClasses":
        return self._replace(likelihoods=self.likelihoods**power)

    def posterior(self, prior: np.ndarray) -> np.ndarray:
        """The probabilities of `classes`, for images that are drawn from `prior`."""
        joint = self.likelihoods * prior.astype(np.float32)[self.classes]
        return joint / joint.sum(axis=1, keepdims=True)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each class, the sum of the `values` that stand in its places."""
        return np.bincount(self.classes.ravel(), values.ravel(), self.num_classes)

    def likelihood_of(self, classes: np.ndarray) -> np.ndarray:
        """Of one class for each image."""
        return (self.likelihoods * (self.classes == classes[:, None])).sum(axis=1)

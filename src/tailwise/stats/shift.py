"""Testing whether a set of images is a mixture of the labeled classes, by the mean of its features.

If it is, that mean is a mixture of the classes' means, up to the sampling error of both. A new class or a new site
moves it off, even where no single image is far enough out to be flagged.
"""

import functools

import numpy as np

from tailwise.stats.outliers import directions
from tailwise.stats.posterior import Prevalence
from tailwise.stats.splits import Labels

WIDTH = 128  # random directions that the features are projected on, so that a million images' fit in memory
FREE_CLASSES = 24  # whose shares are fitted freely; more would explain any mean
SHRINKAGE = 2.0  # of the mean variance, added to that of each axis before whitening
LIMIT = 1.6  # of the squared gap, over what sampling explains; about one ordinary set in fifty exceeds it
LEAST_IMAGES, LEAST_GROUPS = 20, 10  # fewer show nothing


@functools.cache
def _projection(width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((width, WIDTH), np.float32)


def sketch(features: np.ndarray) -> np.ndarray:
    return (directions(features) @ _projection(features.shape[1])).astype(np.float16)


class ShiftTest:
    def __init__(self, features: np.ndarray, labels: Labels) -> None:
        points, self.labels = sketch(features).astype(float), labels
        self.means = np.zeros((labels.num_classes, WIDTH))
        np.add.at(self.means, labels.classes, points / labels.counts[labels.classes, None])
        # Scaled so that their scatter is that of one image about its class's true mean.
        spare = (labels.group_counts - 1).sum()
        scales = (labels.group_counts / labels.counts)[labels.classes] / max(spare, 1)
        residuals = (points - self.means[labels.classes]) * np.sqrt(scales)[:, None]
        # Whitening brings out the directions in which a class hardly varies, where something new shows most.
        variances, axes = np.linalg.eigh(residuals.T @ residuals)
        self.whitening = axes / np.sqrt(variances.clip(0) + SHRINKAGE * variances.mean() + 1e-12)
        self.means, residuals = self.means @ self.whitening, residuals @ self.whitening
        # It was fitted to these very residuals, which shortens them: leaving each out in turn undoes that.
        leverages = np.square(residuals).sum(axis=1) * labels.mean_group_size
        residuals /= np.sqrt(1 - leverages.clip(max=0.9))[:, None]
        self.scatter, self.usable = residuals.T @ residuals, spare >= LEAST_GROUPS

    def shift(self, sketches: np.ndarray, found: Prevalence) -> float:
        """How far the mean is from any mixture, over the spread within a class. Zero if sampling explains it."""
        sketches = sketches[~np.isnan(sketches[:, 0])]  # a cascade has the features of a random sample only
        if not self.usable or len(sketches) < LEAST_IMAGES:
            return 0.0
        centre = found.share @ self.means
        doubts = (self.means - centre) * (found.high - found.low)[:, None] / 8
        order = np.argsort(-np.square(doubts).sum(axis=1))
        _, sizes, axes = np.linalg.svd((self.means - centre)[order[:FREE_CLASSES]])
        others = axes[np.count_nonzero(sizes > 1e-6 * sizes.max(initial=0)) :].T
        scatter = others.T @ self.scatter @ others
        gap = np.square((sketches.mean(axis=0, dtype=float) @ self.whitening - centre) @ others).sum()
        sampling = (np.square(found.share) / self.labels.group_counts).sum() + self.labels.mean_group_size / len(
            sketches
        )
        expected = sampling * np.trace(scatter) + np.square(doubts[order[FREE_CLASSES:]] @ others).sum()
        return float(np.sqrt((gap - expected) / (np.trace(scatter) + 1e-12))) if gap > LIMIT * expected + 1e-6 else 0.0

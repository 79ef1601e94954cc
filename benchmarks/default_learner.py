"""The default learner on arrays, and what a fit goes on to work out, for the scripts that use stored embeddings."""

import numpy as np

from tailwise.learners.base import Data
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.selection import Selection, fit_and_select
from tailwise.stats.calibration import calibrate
from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.prevalence import Counts, ImageSummaries, SetCounter
from tailwise.stats.splits import Labels


def learn(features: np.ndarray, labels: Labels, pool: np.ndarray | None = None, seed: int = 0, **options) -> Selection:
    data = Data(features if pool is None else np.concatenate([features, pool]), labels)
    return fit_and_select([FrozenLearner(seed=seed)], data, seed=seed, **options)


class Calibrated:
    """The model that a fit would save."""

    def __init__(self, features: np.ndarray, labels: Labels, pool: np.ndarray | None = None) -> None:
        best = learn(features, labels, pool).best
        self.features, self.labels, self.head = features, labels, best.head
        self.temperature, self.errors = calibrate(best.held_out, HeldOut.none(labels), best.held_out.logits[:0])
        self.detector = OutlierDetector.fit(features, labels)

    def logits(self, features: np.ndarray) -> np.ndarray:
        return self.head.logits(features) / self.temperature

    def count(self, features: np.ndarray) -> Counts:
        images = ImageSummaries.of(features, self.logits(features), self.detector.scores(features))
        return SetCounter(self.errors, self.labels, self.features, self.detector)(images)

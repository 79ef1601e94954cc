"""Gaussian classes whose true probabilities are known, as stand-ins for embeddings."""

import numpy as np

from tailwise.stats.active_sampling import choose_rows, explain_choice
from tailwise.stats.calibration import calibrate
from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.prevalence import ImageSummaries, SetCounter
from tailwise.stats.splits import Labels


class Blobs:
    def __init__(self, classes, distance, seed=0, width=32):
        self.random = np.random.default_rng(seed)
        self.centres = distance * np.linalg.qr(self.random.normal(size=(width, width)))[0][:classes] / 2**0.5

    def draw(self, counts):
        """Features, the exact logits for equal classes, and labels."""
        labels = np.repeat(np.arange(len(counts)), counts)
        features = (self.centres[labels] + self.random.normal(size=(len(labels), self.centres.shape[1]))).astype("f")
        return features, (features @ self.centres.T).astype("f"), labels

    def fitted(self, counts, distort=lambda logits: logits):
        features, logits, labels = self.draw(counts)
        return Fitted(held_out(distort(logits), labels), features)


def held_out(logits, classes, groups=None, active=None, source="cross-validation"):
    logits = np.asarray(logits, "f")
    return HeldOut(logits, Labels.of(classes, groups, active, logits.shape[1]), np.arange(len(logits)), source)


class Fitted:
    """What a fit keeps of its labels, and the answers that it gives from uncalibrated logits."""

    def __init__(self, predictions, features=None, labels=None):
        self.labels = predictions.labels if labels is None else labels
        self.features = np.ones((len(self.labels), 1), "f") if features is None else features
        self.temperature, self.errors = calibrate(predictions, HeldOut.none(self.labels), predictions.logits[:0])
        self.detector = OutlierDetector.fit(self.features, self.labels)

    def images(self, logits, features=None, outliers=None):
        scores = np.zeros(len(logits), "f") if outliers is None else 2 * outliers.astype("f")
        features = np.ones((len(logits), self.features.shape[1]), "f") if features is None else features
        return ImageSummaries.of(features, logits / self.temperature, scores)

    def count(self, logits, features=None, outliers=None, whole=None):
        """Without `features`, the images are not tested against the labels."""
        counter = SetCounter(self.errors, self.labels, None if features is None else self.features, self.detector)
        return counter(self.images(logits, features, outliers), whole).with_known(np.zeros(self.labels.num_classes))

    def suggest(self, features, logits, prior, n):
        """The rows that are picked, best first, each with its reason."""
        logits, scores = logits / self.temperature, self.detector.scores(features)
        options = {"rows": np.arange(len(logits)), "prior": np.array(prior), "copy_distance": self.detector.near_copy}
        picks = choose_rows(self.features, self.labels, features, logits, scores, **options, n=n).tolist()
        names = [f"c{index}" for index in range(self.labels.num_classes)]
        return [(row, explain_choice(names, self.labels.counts, logits[row], scores[row] > 1)[1]) for row in picks]

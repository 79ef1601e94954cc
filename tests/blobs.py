"""Gaussian classes whose true probabilities are known, as stand-ins for embeddings."""

import numpy as np

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.evidence import Evidence, Examples


class Blobs:
    def __init__(self, classes, distance, seed=0, width=32):
        self.random = np.random.default_rng(seed)
        self.centres = distance * np.linalg.qr(self.random.normal(size=(width, width)))[0][:classes] / 2**0.5

    def draw(self, counts):
        """Features, the exact logits for equal classes, and labels."""
        labels = np.repeat(np.arange(len(counts)), counts)
        features = (self.centres[labels] + self.random.normal(size=(len(labels), self.centres.shape[1]))).astype("f")
        return features, (features @ self.centres.T).astype("f"), labels

    def advisor(self, counts, distort=lambda logits: logits):
        features, logits, labels = self.draw(counts)
        return Advisor(evidence_of(examples(distort(logits), labels, features)))


def examples(logits, labels, features=None, groups=None, chosen=None):
    size = len(labels)
    return Examples(
        features=np.ones((size, 1), "f") if features is None else features,
        logits=np.asarray(logits, "f"),
        labels=np.asarray(labels),
        groups=np.full(size, -1) if groups is None else np.asarray(groups),
        chosen=np.zeros(size, bool) if chosen is None else np.asarray(chosen),
        keys=np.arange(1, size + 1, dtype=np.uint64),
    )


def evidence_of(labeled, **rest):
    return Evidence([f"c{index}" for index in range(labeled.logits.shape[1])], labeled, **rest)

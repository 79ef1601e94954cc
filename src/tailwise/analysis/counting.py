"""Each class's share of a folder, corrected for the classifier's errors."""

import numpy as np

from tailwise.analysis.accuracy import random_rows
from tailwise.analysis.calibration import calibrated
from tailwise.analysis.evidence import Evidence
from tailwise.analysis.shares import Guesses, Shares, infer_shares

MODEL_WORTH = 10.0
NOISE = 0.7
UNSEEN = 0.2
EVEN = 0.3
EM_ROUNDS = 15
SHARPEN = 1.0
SPREADS = (0.05, 0.15, 0.3, 0.55, 0.9, 1.4, 2.2)


class Counter:
    def __init__(self, evidence: Evidence, temperature: float, logits: np.ndarray, weights: np.ndarray) -> None:
        temperature *= SHARPEN
        self.temperature = temperature
        self.counts = evidence.sampled_counts() + 0.25
        classes = len(self.counts)
        likelihood = calibrated(logits, temperature)
        mix = np.full(classes, 1 / classes, np.float32)
        for _ in range(EM_ROUNDS):
            mix = (mix * ((weights / (likelihood @ mix)) @ likelihood) + 0.5) / (weights.sum() + classes / 2)
        self.reference = (1 - EVEN) * mix + EVEN / classes
        posterior = calibrated(logits, temperature, mix) * weights[:, None]
        members = posterior.sum(axis=0, dtype=float)
        implied = (self.votes(logits).T @ posterior + 0.5 * np.eye(classes)) / (members + 0.5)
        worth = 1 / (1 / MODEL_WORTH + 1 / (members + 0.5))
        held = evidence.held_out()
        held = held.take(random_rows(held))
        seen = np.zeros((classes, classes))
        np.add.at(seen, held.labels, self.votes(held.logits))
        self.support = worth + np.bincount(held.labels, minlength=classes)
        self.confusion = (worth * implied + seen.T) / self.support
        self.spread = (self.support * self.confusion + UNSEEN * self.reference[:, None]) / (self.support + UNSEEN)

    def votes(self, logits):
        return calibrated(logits, self.temperature, self.reference)

    def shares(self, votes: np.ndarray, images: float, whole=None) -> Shares:
        def noise(shares):
            weight = NOISE * (np.square(shares) / (self.support + 1) + shares / images)
            c = self.spread
            return np.diag(c @ weight + (0.1 / images) ** 2) - (c * weight) @ c.T

        centres, spreads = [], []
        for power in (1, 0.5, 0, -0.5, -1):
            for spread in SPREADS:
                centres.append(self.counts**power / (self.counts**power).sum())
                spreads.append(np.full(len(self.counts), spread))
        centres.append(centres[0])
        spreads.append(np.sqrt(0.05**2 + 1 / (self.counts + 0.5)))
        centres, spreads = np.array(centres), np.array(spreads)
        spreads = np.sqrt(spreads**2 + 1 / (images * centres + 1))
        return infer_shares(votes / votes.sum(), self.confusion, noise, Guesses(centres, spreads))

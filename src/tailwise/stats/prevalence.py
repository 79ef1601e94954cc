"""From the predictions for a set of images to its counts: known labels, outliers and subsets."""

from dataclasses import dataclass

import numpy as np

from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import CHUNK, OutlierDetector
from tailwise.stats.posterior import Prevalence
from tailwise.stats.quantifier import Quantifier
from tailwise.stats.splits import Labels

FEW_IMAGES = 100  # plus one for each class: up to here, judging image by image does better than the mean vote
MODEL_CELLS = 10_000_000  # logits that the model of errors is fitted on; every image is counted


@dataclass(frozen=True)
class Counts:
    prevalence: Prevalence
    images: float  # what the shares are shares of
    apart: float  # unfamiliar images that were left out of them

    def prior(self) -> np.ndarray:
        """The shares as a prior for single images, which rules no class out."""
        counts = self.prevalence.share * self.images + 0.5
        return counts / counts.sum()


class SetCounter:
    """Counts `rows` of one set of images, and any part of them. `logits` may be memory-mapped."""

    def __init__(
        self,
        held_out: HeldOut,
        labels: Labels,
        detector: OutlierDetector,
        logits: np.ndarray,
        outlier_scores: np.ndarray,
        known: np.ndarray,  # each image's label, or -1
        rows: np.ndarray,
    ) -> None:
        self.detector, self.logits, self.outlier_scores, self.known = detector, logits, outlier_scores, known
        self.classes = labels.num_classes
        unknown = rows[known[rows] < 0]
        sample = np.sort(np.random.default_rng(0).permutation(unknown)[: MODEL_CELLS // self.classes])
        weights = detector.inlier_weights(outlier_scores[sample])
        self.quantifier = Quantifier(held_out, labels, logits[sample], weights / weights.max(initial=1e-9))
        self.whole = self._take(rows, None)

    def part(self, rows: np.ndarray) -> Counts:
        return self._take(rows, self.whole.prior())

    def _take(self, rows: np.ndarray, whole: np.ndarray | None) -> Counts:
        labels = self.known[rows]
        certain, rows = np.bincount(labels[labels >= 0], minlength=self.classes), rows[labels < 0]
        if not len(rows):
            exact = certain / certain.sum()
            return Counts(Prevalence(exact, exact, exact), float(certain.sum()), 0)
        weights = self.detector.inlier_weights(self.outlier_scores[rows])
        counted = float(weights.sum(dtype=float))
        if len(rows) <= FEW_IMAGES + self.classes:
            shares = self.quantifier.shares_of_few(self.logits[rows[weights >= min(0.5, weights.max())]], whole)
        else:
            parts = [slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)]
            votes = [weights[part] @ self.quantifier.votes(self.logits[rows[part]]) for part in parts]
            effective_size = counted**2 / np.square(weights).sum(dtype=float)
            shares = self.quantifier.shares(np.sum(votes, axis=0, dtype=float), float(effective_size), whole)
        total = counted + float(certain.sum())
        # True counts are whole numbers, which matters in a small folder.
        low = np.minimum(np.floor(shares.low * counted + 0.25), shares.share * counted)
        high = np.clip(np.ceil(shares.high * counted - 0.25 * (counted > 1)), shares.share * counted, counted)
        merged = [(counts + certain) / total for counts in (shares.share * counted, low, high)]
        return Counts(Prevalence(*merged), total, len(rows) - counted)

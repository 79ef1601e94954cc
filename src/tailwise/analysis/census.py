"""From a folder's model outputs to its table of counts: known labels, strangers and subfolders."""

from dataclasses import dataclass

import numpy as np

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.counting import Counter
from tailwise.analysis.familiarity import CHUNK, strangers
from tailwise.analysis.shares import Shares

FEW_IMAGES = 100  # plus one for each class: up to here, judging image by image does better than the mean vote
MODEL_CELLS = 10_000_000  # logits that the model of errors is fitted on; every image is counted


@dataclass(frozen=True)
class Census:
    shares: Shares
    images: float  # what the shares are shares of
    apart: float  # unfamiliar images that were left out of them

    def mix(self) -> np.ndarray:
        """The shares as a prior for single images, which rules no class out."""
        counts = self.shares.share * self.images + 0.5
        return counts / counts.sum()


class CensusTaker:
    """Counts any part of one set of images. `logits` may be memory-mapped; `known` is a label, or -1."""

    def __init__(
        self,
        advisor: Advisor,
        logits: np.ndarray,
        unfamiliar: np.ndarray,
        known: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        self.logits, self.unfamiliar, self.known = logits, unfamiliar, known
        self.classes, self.labeled_images = len(advisor.evidence.classes), len(advisor.evidence.labeled.labels)
        unknown = rows[known[rows] < 0]
        sample = np.sort(np.random.default_rng(0).permutation(unknown)[: MODEL_CELLS // self.classes])
        weights = self._weights(sample)
        self.counter = Counter(advisor, logits[sample], weights / weights.max(initial=1e-9))
        self.whole = self._take(rows, None)

    def part(self, rows: np.ndarray) -> Census:
        return self._take(rows, self.whole.mix())

    def _weights(self, rows: np.ndarray) -> np.ndarray:
        """Dropping every flagged image would undercount the classes that draw false alarms, so only the excess goes."""
        flagged = self.unfamiliar[rows]
        return (1 - flagged * strangers(flagged, self.labeled_images) / max(1, flagged.sum())).astype(np.float32)

    def _take(self, rows: np.ndarray, whole: np.ndarray | None) -> Census:
        labels = self.known[rows]
        certain, rows = np.bincount(labels[labels >= 0], minlength=self.classes), rows[labels < 0]
        if not len(rows):
            exact = certain / certain.sum()
            return Census(Shares(exact, exact, exact), float(certain.sum()), 0)
        weights = self._weights(rows)
        counted = float(weights.sum(dtype=float))
        if len(rows) <= FEW_IMAGES + self.classes:
            shares = self.counter.shares_of_few(self.logits[rows[weights >= min(0.5, weights.max())]], whole)
        else:
            parts = [slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)]
            votes = [weights[part] @ self.counter.votes(self.logits[rows[part]]) for part in parts]
            worth = counted**2 / np.square(weights).sum(dtype=float)  # in images of full weight
            shares = self.counter.shares(np.sum(votes, axis=0, dtype=float), float(worth), whole)
        total = counted + float(certain.sum())
        # True counts are whole numbers, which matters in a small folder.
        low = np.minimum(np.floor(shares.low * counted + 0.25), shares.share * counted)
        high = np.clip(np.ceil(shares.high * counted - 0.25 * (counted > 1)), shares.share * counted, counted)
        merged = [(counts + certain) / total for counts in (shares.share * counted, low, high)]
        return Census(Shares(*merged), total, len(rows) - counted)

"""Predictions of labels that the model did not learn from. All that is said about a model's errors rests on them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tailwise.stats.splits import Labels

# A network has seen every label, so it borrows those of a shorter `trial` run, or else of its `teacher`.
Provenance = Literal["cross-validation", "validation", "trial", "teacher"]


@dataclass(frozen=True)
class HeldOut:
    logits: np.ndarray  # for equally likely classes
    labels: Labels
    rows: np.ndarray  # among the labeled or the validation images
    source: Provenance
    effort: float = 1.0  # the training behind these predictions, as a share of the saved model's

    @classmethod
    def none(cls, labels: Labels) -> "HeldOut":
        rows = np.zeros(0, np.int64)
        return cls(np.zeros((0, labels.num_classes), np.float32), labels.take(rows), rows, "cross-validation")

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "HeldOut") -> "HeldOut":
        logits, rows = np.concatenate([self.logits, other.logits]), np.r_[self.rows, other.rows]
        return HeldOut(logits, self.labels + other.labels, rows, other.source if len(other) else self.source)

    def take(self, chosen: np.ndarray) -> "HeldOut":
        return replace(self, logits=self.logits[chosen], labels=self.labels.take(chosen), rows=self.rows[chosen])

    def iid(self) -> "HeldOut":
        """The rows to measure with. Actively sampled ones were picked for being hard, and would understate accuracy."""
        return self.take(~self.labels.active)

    def as_iid(self) -> "HeldOut":
        """All rows, however they were picked. They serve to choose between models, and never to state a figure."""
        return replace(self, labels=replace(self.labels, active=np.zeros(len(self), bool)))

    def cooled(self, temperature: float) -> "HeldOut":
        return replace(self, logits=self.logits / np.float32(temperature))

    @property
    def borrowed(self) -> bool:
        return self.source in ("trial", "teacher")

    @property
    def basis(self) -> Provenance | None:
        return self.source if len(self) else None

    @property
    def correct(self) -> np.ndarray:
        return self.logits.argmax(axis=1) == self.labels.classes

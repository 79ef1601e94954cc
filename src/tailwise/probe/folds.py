"""Cross-validation that keeps groups together and never drops a class from the final model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

FOLDS = 5
WHOLE = FOLDS  # the number of the fit that holds nothing out
PRIOR_COUNT = 3  # added to a class's size where held-out rows are weighted, as two images cannot speak for a class


def assign_folds(labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """A fold for each row, spreading every class as evenly as its groups allow. Group -1 is no group."""
    random, folds = np.random.default_rng(seed), np.empty(len(labels), np.int64)
    alone = np.flatnonzero(groups < 0)
    folds[alone[np.lexsort((random.random(len(alone)), labels[alone]))]] = np.arange(len(alone)) % FOLDS
    counts = np.bincount(labels)
    held = np.zeros((FOLDS, len(counts)))
    np.add.at(held, (folds[alone], labels[alone]), 1)
    grouped = np.flatnonzero(groups >= 0)
    grouped = grouped[np.argsort(groups[grouped], kind="stable")]
    members = np.split(grouped, np.flatnonzero(np.diff(groups[grouped])) + 1)
    for number in sorted(random.permutation(len(members)), key=lambda number: -len(members[number])):
        rows = members[number]
        crowding = (held[:, labels[rows]] / counts[labels[rows]] ** 2).sum(1)
        folds[rows] = fold = np.lexsort((held.sum(1), crowding))[0]
        np.add.at(held[fold], labels[rows], 1)
    return folds


@dataclass(frozen=True)
class Labels:
    """The labeled rows' classes, and how they are held out."""

    classes: np.ndarray
    groups: np.ndarray  # -1 for none
    chosen: np.ndarray  # picked by `suggest`: trained on, but no fair sample to measure with
    folds: np.ndarray

    @classmethod
    def of(cls, classes: np.ndarray, groups: np.ndarray | None, chosen: np.ndarray | None, seed: int) -> "Labels":
        classes = np.asarray(classes, np.int64)
        groups = np.full(len(classes), -1) if groups is None else np.asarray(groups)
        chosen = np.zeros(len(classes), bool) if chosen is None else np.asarray(chosen, bool)
        return cls(classes, groups, chosen, assign_folds(classes, groups, seed))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes)

    @cached_property
    def testable(self) -> np.ndarray:
        """Rows whose class still has a label when their fold is held out."""
        cells = self.classes * FOLDS + self.folds
        return np.bincount(cells)[cells] < self.counts[self.classes]

    @cached_property
    def fair(self) -> np.ndarray:
        return np.flatnonzero(self.testable & ~self.chosen)

    def training(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.folds != fold)

    def held_out(self, fold: int) -> np.ndarray:
        return np.flatnonzero((self.folds == fold) & self.testable)

    @cached_property
    def fits(self) -> list[int]:
        """The folds that hold a testable row, then WHOLE."""
        return [*np.unique(self.folds[self.testable]).tolist(), WHOLE]

    def targets(self, rows: np.ndarray) -> Tensor:
        return torch.zeros(len(rows), len(self.counts)).scatter_(1, torch.tensor(self.classes[rows])[:, None], 1.0)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Weights that give each class nearly the same say, scaled so that they add up to the rows' worth."""
        weights = 1 / (np.bincount(self.classes[rows])[self.classes[rows]] + PRIOR_COUNT)
        return weights * weights.sum() / np.square(weights).sum()

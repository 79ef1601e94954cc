"""The labeled rows, and cross-validation that keeps their groups together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

FOLDS = 5
WHOLE = -1  # stands for a fold where nothing is held out


@dataclass(frozen=True)
class Labels:
    """Each labeled row's class, its group, and how it came to be labeled."""

    classes: np.ndarray  # from 0
    groups: np.ndarray  # equal numbers for the rows of one group, and -1 for none
    active: np.ndarray  # actively sampled, by `suggest`: trained on, but no i.i.d. sample to measure with
    num_classes: int

    @classmethod
    def of(
        cls,
        classes: np.ndarray,
        groups: np.ndarray | None = None,
        active: np.ndarray | None = None,
        num_classes: int | None = None,
    ) -> "Labels":
        classes = np.asarray(classes, np.int64)
        groups = np.full(len(classes), -1) if groups is None else np.asarray(groups, np.int64)
        active = np.zeros(len(classes), bool) if active is None else np.asarray(active, bool)
        return cls(classes, groups, active, num_classes or int(classes.max()) + 1)

    def __len__(self) -> int:
        return len(self.classes)

    def __add__(self, other: "Labels") -> "Labels":
        """The other's groups stay apart from these."""
        groups = np.where(other.groups < 0, -1, other.groups + self.groups.max(initial=-1) + 1)
        classes, active = np.r_[self.classes, other.classes], np.r_[self.active, other.active]
        return Labels(classes, np.r_[self.groups, groups], active, self.num_classes)

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(self.classes[rows], self.groups[rows], self.active[rows], self.num_classes)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes, minlength=self.num_classes)

    @cached_property
    def group_counts(self) -> np.ndarray:
        """For each class, its groups and its rows that have none."""
        grouped = np.unique(np.c_[self.classes, self.groups][self.groups >= 0], axis=0)[:, 0]
        return np.bincount(np.r_[grouped, self.classes[self.groups < 0]], minlength=self.num_classes)

    @property
    def mean_group_size(self) -> float:
        """Within a class."""
        return len(self) / int(self.group_counts.sum())

    def one_hot(self) -> np.ndarray:
        return (self.classes[:, None] == np.arange(self.num_classes)).astype(np.float32)

    def weights(self, class_weights: np.ndarray | None = None) -> np.ndarray:
        """For each row, adding up to the effective sample size. By default each class gets nearly the same say."""
        # The 3, as two images cannot speak for a class.
        weights = (1 / (self.counts + 3) if class_weights is None else class_weights)[self.classes]
        return weights * weights.sum() / np.square(weights).sum()


@dataclass(frozen=True)
class Split:
    labels: Labels
    folds: np.ndarray  # of each row

    @classmethod
    def draw(cls, labels: Labels, seed: int, count: int = FOLDS) -> "Split":
        """Every class is spread over the folds as evenly as its groups allow."""
        classes, groups = labels.classes, labels.groups
        random, folds = np.random.default_rng(seed), np.empty(len(labels), np.int64)
        alone = np.flatnonzero(groups < 0)
        folds[alone[np.lexsort((random.random(len(alone)), classes[alone]))]] = np.arange(len(alone)) % count
        held = np.zeros((count, labels.num_classes))
        np.add.at(held, (folds[alone], classes[alone]), 1)
        grouped = np.flatnonzero(groups >= 0)
        grouped = grouped[np.argsort(groups[grouped], kind="stable")]
        members = np.split(grouped, np.flatnonzero(np.diff(groups[grouped])) + 1)
        for number in sorted(random.permutation(len(members)), key=lambda number: -len(members[number])):
            rows = members[number]
            crowding = (held[:, classes[rows]] / labels.counts[classes[rows]] ** 2).sum(1)
            folds[rows] = fold = np.lexsort((held.sum(1), crowding))[0]
            np.add.at(held[fold], classes[rows], 1)
        return cls(labels, folds)

    @classmethod
    def whole(cls, labels: Labels) -> "Split":
        """No cross-validation: one fit, on every label."""
        return cls(labels, np.zeros(len(labels), np.int64))

    @cached_property
    def testable(self) -> np.ndarray:
        """Whether a row's class still has a label when its fold is held out. The other rows are always trained on."""
        cells = self.folds * self.labels.num_classes + self.labels.classes
        return np.bincount(cells)[cells] < self.labels.counts[self.labels.classes]

    @cached_property
    def fits(self) -> list[int]:
        """The folds that hold a testable row, then WHOLE."""
        return [*np.unique(self.folds[self.testable]).tolist(), WHOLE]

    def held_out(self, fold: int) -> np.ndarray:
        return np.flatnonzero((self.folds == fold) & self.testable)

    def one_fold(self) -> np.ndarray:
        """Rows to hold out where there is time for one trial: those of each class's first fold that can measure it."""
        classes, usable = self.labels.classes, self.testable & ~self.labels.active
        firsts = np.full(self.labels.num_classes, self.folds.max() + 1)
        np.minimum.at(firsts, classes[usable], self.folds[usable])
        return np.flatnonzero(self.folds == firsts[classes])

    def training(self, fold: int) -> np.ndarray:
        return np.flatnonzero((self.folds != fold) | ~self.testable)

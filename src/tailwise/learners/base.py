"""What a learner is given, and what it gives back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tailwise.core import ranks
from tailwise.core.progress import log
from tailwise.data.dataset import Dataset
from tailwise.learners.headroom import Headroom
from tailwise.learners.probe.heads import Head
from tailwise.learners.probe.tailwind import PoolPrior
from tailwise.predictors.base import Predictor
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels, Split

if TYPE_CHECKING:
    from tailwise.training.trainer import Trainer


@dataclass(frozen=True)
class Data:
    """Images in memory, as pixels or as features."""

    items: np.ndarray  # the labeled rows, then the pool
    labels: Labels
    val: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # scored, and never learned from
    dataset: Dataset | None = None  # where they came from, unless they are a caller's own features
    pool_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # of `dataset.pool`; all, if none
    in_thirds: bool = False  # whether they are a transformer's class token, frame and centre: see `probe.emphasis`

    def __post_init__(self) -> None:
        if not len(self.pool_rows):
            object.__setattr__(self, "pool_rows", np.arange(len(self.pool)))

    def with_pool(self, places: np.ndarray) -> "Data":
        """The same data with only these rows of its pool."""
        items = self.items[np.r_[: len(self.labels), len(self.labels) + places]]
        return replace(self, items=items, pool_rows=self.pool_rows[places])

    @property
    def labeled(self) -> np.ndarray:
        return self.items[: len(self.labels)]

    @property
    def pool(self) -> np.ndarray:
        return self.items[len(self.labels) :]

    @property
    def images(self) -> Dataset:
        assert self.dataset is not None
        return self.dataset


@dataclass(frozen=True)
class Budget:
    """A time limit. Plans rest on `seconds` alone; the clock only cuts the work short."""

    seconds: float | None = None
    started: float = 0.0  # a `time.monotonic()`

    def deadline(self, spare: float = 0.0) -> float:
        """The `time.monotonic()` by which to stop, so that `spare` seconds are left."""
        return math.inf if self.seconds is None else self.started + self.seconds - spare

    def warn_if_overrun(self) -> None:
        """Of more than a tenth, which a user would notice."""
        if self.seconds and (taken := time.monotonic() - self.started) > 1.1 * self.seconds + 1:
            reason = "Starting, reading the images and saving cannot be cut."
            log.warning("The fit took %.0f s, though its limit was %g s. %s", taken, self.seconds, reason)

    def part(self, share: float) -> "Budget":
        """A share of the time that is left."""
        now = time.monotonic()
        return self if self.seconds is None else Budget(max(share * (self.deadline() - now), 1e-3), now)


def too_late_to_train(deadline: float) -> bool:
    """Whether under two seconds are left. All processes give the same answer."""
    return bool(ranks.highest(deadline < time.monotonic() + 2)[0])


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A fitted model: a linear head on some encoder's features, with predictions of labels that it had not seen."""

    method: str
    head: Head
    held_out: HeldOut
    features: Callable[[], Data]  # what the head reads; a function, as it may take a pass over the images
    added_logits: tuple[np.ndarray, np.ndarray] | None = None  # a second model's, for the pool and validation images
    predictor: Predictor | None = None  # none on a caller's own features
    emphasis: np.ndarray | float = 1.0  # the factor on each feature with which its head was fitted
    likely_temperature: float = math.inf  # where its own logits say more than `held_out` does: see `calibrate`
    headroom: Headroom = field(default_factory=Headroom)  # where `held_out` is of trials
    uses_pool: bool = False
    requested: bool = False  # asked for by name, and so kept even where another is better
    encoder_saw_labels: bool = False
    pool_prior: PoolPrior | None = None
    inliers: np.ndarray | None = None  # those of the data's `pool_rows` that it took for the task's; None for all
    foreign_share: float = 0.0  # of the pool, that it took for something else
    note: str = ""  # a sentence for the verdict
    summary: dict[str, Any] = field(default_factory=dict)  # flat, for the report and run.json
    previews: dict[str, np.ndarray] = field(default_factory=dict)  # of the training views
    trainer: "Trainer | None" = None

    def inlier_places(self, data: Data) -> np.ndarray:
        """Rows of `data.pool`."""
        return np.flatnonzero(np.isin(data.pool_rows, data.pool_rows if self.inliers is None else self.inliers))


class Learner(Protocol):
    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        """`workdir` takes the log and the checkpoints. `teacher` is the best candidate of the learners before it."""

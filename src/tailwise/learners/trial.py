"""Measuring a network that learns its labels by heart, on a shorter run that some of them are kept from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tailwise.core.progress import log
from tailwise.core.run_files import TRIALS
from tailwise.core.settings import setting
from tailwise.learners.base import Budget, Candidate, Data, Learner
from tailwise.learners.collapse import require_finite
from tailwise.learners.selection import fit_and_select
from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import MIN_EXAMPLES, OutlierDetector
from tailwise.stats.splits import Split
from tailwise.stats.strata import fixed_sample

LABELS_ONLY_TIME = 0.1  # of a time limit; its steps cost a quarter of those with the pool


@dataclass(frozen=True, kw_only=True)
class TrialConfig:
    share: float = setting(0.5, 0, 1)  # the trial's steps, as a share of the run's; 0 leaves the run unmeasured


@dataclass(frozen=True, kw_only=True)
class WithTrial:
    """`main` learns from every label, and is credited with the held-out predictions of the `trial` learners' best."""

    main: Learner
    trial: Sequence[Learner]
    share: float
    pool_limit: int  # of the trial, whose images are copied
    labels_only: Learner | None = None  # to compare with, and to tell which pool images are of the task
    seed: int = 0

    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        held = split.one_fold()
        if not len(held):
            return self.main.fit(data, split, budget, workdir, teacher)
        rest, baseline = _holding_out(data, held, fixed_sample(len(data.pool), self.pool_limit)), None

        def run(name: str, learners: Sequence[Learner], time_share: float, screen: Candidate | None) -> Candidate:
            log.info("Trial run%s, with %s labels held out.", " without the pool" * (name == TRIALS[0]), len(held))
            if workdir:
                (workdir / name).mkdir(exist_ok=True)
            part, folder = budget.part(time_share), workdir and workdir / name
            best = fit_and_select(learners, rest, seed=self.seed, budget=part, workdir=folder, teacher=screen).best
            return _measured(best, split, held, screens=teacher is None and screen is None)

        if self.labels_only:
            baseline = run(TRIALS[0], [self.labels_only], LABELS_ONLY_TIME, None)
        trial = run(TRIALS[1], self.trial, self.share / (1 + self.share), baseline)
        screen = teacher or baseline or trial
        fitted = self.main.fit(data, split, budget, workdir, screen)
        if not (fitted and trial.trainer):  # the time limit left no room for one of them
            return fitted
        steps = [sum(each.trainer.stage_work) for each in (trial, fitted[-1]) if each.trainer]
        held_out = replace(trial.held_out, effort=float(np.clip(steps[0] / steps[1], 0.25, 1)))
        main = replace(fitted[-1], held_out=held_out, foreign_share=screen.foreign_share)
        return [baseline, main] if baseline and trial.uses_pool and main.uses_pool else [main]


def _holding_out(data: Data, held: np.ndarray, pool: np.ndarray) -> Data:
    """The same data, with the `held` labels as its validation images."""
    kept, dataset = np.setdiff1d(np.arange(len(data.labels)), held), data.images
    labeled, val = dataset.labeled.take(kept), dataset.labeled.take(held)
    dataset = replace(dataset, labeled=labeled, labels=dataset.labels[kept], val=val, val_labels=dataset.labels[held])
    items = data.items[np.r_[kept, len(data.labels) + pool]]
    return Data(items, data.labels.take(kept), data.labeled[held], dataset, data.pool_rows[pool], data.in_thirds)


def _measured(trial: Candidate, split: Split, held: np.ndarray, *, screens: bool) -> Candidate:
    features = trial.features()
    require_finite(trial, features)
    held_out = HeldOut(trial.head.logits(features.val), split.labels.take(held), held, "trial")
    trial = replace(trial, held_out=held_out, note="")
    if not (screens and len(features.pool)):
        return trial
    # Held-out labels show how far out ordinary images lie, which the final network, having seen them all, cannot.
    detector = OutlierDetector.fit(features.labeled, features.labels, features.val)
    weights = replace(detector, sample_size=len(held)).inlier_weights(detector.scores(features.pool))
    if weights.min() == 1 or len(held) < MIN_EXAMPLES:
        return trial
    return replace(trial, inliers=features.pool_rows[weights == 1], foreign_share=1 - float(weights.mean()))

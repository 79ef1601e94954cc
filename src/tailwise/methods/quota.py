from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.methods import Run, Stage, Task, register, setting
from tailwise.methods.blocks.self_training import SelfTraining
from tailwise.stats.calibration import fit_calibration
from tailwise.stats.held_out import HeldOut
from tailwise.stats.priors import alignment, normalise
from tailwise.stats.quantifier import Quantifier
from tailwise.stats.splits import Labels
from tailwise.stats.strata import lowest_in_class
from tailwise.stats.top_classes import TopClasses

PRIOR_ROWS = 5000  # of the pool, that its prior is estimated from
ROUND_VALUES = 20_000_000  # probabilities stored for one round
# Of the calibration's priors: a network that has memorised its labels is far from calibrated.
SPREADS: dict[str, Any] = {"scale_spread": 1.0, "tau_spread": 2.0, "bias_spread": 0.7}
SINKHORN_ROUNDS = 30


@register("quota")
class Quota(SelfTraining):
    """Pseudo-labels by quota, from a prior that they never feed (tailwise's own, for training from scratch).

    A few short labels-only runs, each without one fold of the labels, estimate the pool's prior. Then training goes in
    rounds: score the pool, hold the predictions to that prior, and train on each class's surest images.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        folds: int = setting(3, 2, 20, help="labels-only runs that estimate the pool's prior")
        fold_steps: int = setting(1200, 1, help="at most a third of the run's steps")
        rounds: int = setting(14, 1, help="or more, where a round would pass over the pool many times")
        first_share: float = setting(0.3, 0.01, 1, help="of each class that the first round trains on")
        last_share: float = setting(0.9, 0.01, 1, help="and the last")
        temperature: float = setting(0.5, 0.01, help="of the targets")
        # In runs of about this length, the pool gains only a point or two over the labels alone at the same cost.
        least_steps: int = setting(1000, 0, help="a shorter run ignores the pool; for 10 classes, and more for more")
        tau: float = setting(0.8, 0, help="at prediction, of the log share that each class had in training")
        steady: bool = setting(True, help="draw the estimate towards a power of the labeled counts")

    requires = ("la",)
    conflicts: ClassVar[dict[str, str]] = dict.fromkeys(
        ("fixmatch", "posthoc", "crt"), "quota makes its own pseudo-labels, stages and final adjustment"
    )
    pretrained_defaults: ClassVar[dict[str, Any]] = {"least_steps": 0}

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        classes, self.pool = task.num_classes, range(task.num_labeled, task.num_rows)
        self.refresh_every = max(1, min(task.steps // config.rounds, 4 * len(self.pool) // task.pool_batch))
        # Scoring an image costs a third of training on it, so a round scores no more than half of what it draws.
        round_rows = min(len(self.pool), self.refresh_every * task.pool_batch // 2, ROUND_VALUES // classes)
        self.held_out_logits = nn.Buffer(torch.zeros(task.num_labeled, classes))
        self.pool_logits = nn.Buffer(torch.zeros(config.folds, min(len(self.pool), PRIOR_ROWS), classes))
        self.prior = nn.Buffer(normalise(torch.ones(classes)))
        self.allocate(round_rows)

    def plan(self, stages: list[Stage]) -> list[Stage]:
        config, task = self.config, self.task
        labels_only = replace(stages[0], parts=("la",))
        fold = replace(labels_only, steps=task.capped(config.fold_steps, 1 / 3))
        if task.steps < config.least_steps * max(1, task.num_classes / 10) ** (1 / 6) or not self.pool:
            same_work = config.folds * fold.steps + task.steps * (1 + task.pool_batch // task.labeled_batch)
            return [replace(labels_only, name="labels only", steps=same_work)]
        return [*(replace(fold, name=f"fold {k + 1}", reset=k > 0) for k in range(config.folds)), *stages]

    def enter(self, run: Run) -> None:
        """Record the fold that has just ended, then leave out the next one or, after the last, start the rounds."""
        names = [*(f"fold {k + 1}" for k in range(self.config.folds)), "main"]
        if run.stage.name not in names:
            return
        index, split = names.index(run.stage.name), run.split(self.config.folds)
        if index:
            ended = torch.from_numpy(np.setdiff1d(np.arange(len(run.labels)), run.labeled[0]))
            self.held_out_logits[ended] = run.logits(ended)
            self.pool_logits[index - 1] = run.logits(self._sample(self.pool_logits.shape[1], seed=0))
        kept = torch.from_numpy(split.training(index))
        run.set_labeled(kept, run.labels[kept])
        if index == self.config.folds:
            self.prior.copy_(self._pool_prior(split.labels))
            self.refresh(run)

    def _sample(self, size: int, seed: int) -> Tensor:
        return self.pool.start + torch.randperm(len(self.pool), generator=torch.Generator().manual_seed(seed))[:size]

    def _pool_prior(self, labels: Labels) -> Tensor:
        rows = np.flatnonzero(self.held_out_logits.any(1).cpu())
        held, pool = self.held_out_logits.cpu()[None, rows], self.pool_logits.cpu().flatten(0, 1)[None]
        tested, class_weights = labels.take(rows), np.ones(labels.num_classes)
        for _ in range(2):  # the second calibration leans towards the classes that the first finds common in the pool
            calibration = fit_calibration(
                held, tested, trained_counts=labels.counts, class_weights=class_weights, **SPREADS
            )
            held_out = HeldOut(calibration(held).numpy(), tested, rows, "cross-validation")
            # With each class's bias fitted, the probabilities can be taken at their word.
            quantifier = Quantifier(held_out, labels, sharpen=1, prior_groups=200)
            shares = quantifier(TopClasses.of(calibration(pool).numpy())).share + 0.01 / labels.num_classes
            class_weights = np.sqrt(shares / labels.counts)
        prior = normalise(torch.from_numpy(shares).float())
        return _steadied(prior, self.task.counts) if self.config.steady else prior

    def refresh(self, run: Run) -> None:
        config, progress = self.config, run.number / run.stage.steps
        if progress == 1:
            return
        rows = self._sample(len(self.targets), seed=run.number).to(self.prior.device)
        logits = run.logits(rows)
        logits = logits + alignment(logits, self.prior, SINKHORN_ROUNDS)
        best, labels = (each.cpu().numpy() for each in logits.topk(2, 1))
        labels, share = labels[:, 0], config.first_share + (config.last_share - config.first_share) * progress
        surest = lowest_in_class(labels, best[:, 1] - best[:, 0], share)
        run.set_pool(self.teach(rows, (logits / config.temperature).softmax(1), torch.from_numpy(surest)))

    def prediction_offset(self, run: Run) -> Tensor:
        """A class that was seen in few different images is memorised, and scores too low on new ones."""
        pool_weight = self.task.pool_batch / self.task.labeled_batch
        return -self.config.tau * (self.task.prior.to(self.prior.device) + pool_weight * self.prior).log()

    def report(self) -> dict[str, Tensor]:
        return {"estimated_mix": self.prior}


def _steadied(prior: Tensor, counts: Tensor) -> Tensor:
    """Draw a noisy estimate towards the nearest power of the labeled counts, as far as its noise explains the gap.

    The powers 1, 0 and -1 are ACR's three anchors. A prior that is like no power stays nearly as it is.
    """
    noise = 0.01 + 0.5 / counts + (0.1 / (len(prior) * prior)).log1p() ** 2  # variance of each log share
    powers = (torch.linspace(-1.5, 1.5, 61)[:, None, None] * counts.log()).log_softmax(-1)
    spreads = (0.05 * 2 ** torch.arange(7.0)[:, None]) ** 2  # of true log shares around a power
    gaps, variances = prior.log() - powers, spreads + noise
    evidence = (-0.5 * (gaps**2 / variances + variances.log()).sum(-1)).flatten().softmax(0)
    return (evidence @ (powers + gaps * spreads / variances).flatten(0, 1)).softmax(0)

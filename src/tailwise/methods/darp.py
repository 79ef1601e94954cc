from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from tailwise.core.progress import log
from tailwise.methods import Batch, Guess, Part, Run, Stage, Step, Task, register, setting
from tailwise.methods.blocks.confusion import confusion, fit_positive, invert, split_held_out
from tailwise.methods.blocks.refinery import match_totals
from tailwise.stats.priors import normalise

ESTIMATION = "estimation"
CELLS_PER_STEP = 10_000  # of the table; sets a period at which rebuilding costs little


@register("darp")
class DARP(Part):
    """Distribution aligning refinery of pseudo-labels (Kim et al., NeurIPS 2020).

    The latest prediction for every pool image is kept, and the table is moved to the pool's class totals. As in the
    released code, kept entries are rescaled and all have a floor. Unlike it, the held-out images always come from the
    labeled set, and a run in which no estimate is accepted goes on with a positive fit instead of dividing by zero.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        pool_mix: Literal["estimate", "labeled"] = setting(
            "estimate", help="labeled: assume the labels' mix, and skip estimation"
        )
        estimation_share: float = setting(0.16, 0.001, 10, help="length of that extra stage, as a share of the run")
        held_out: int = setting(10, 1, help="labeled images of a class, at most half, that estimation measures on")
        warmup_share: float = setting(0.4, 0, 1, help="of the run, before the table is used")
        refresh_every: int = setting(0, 0, help="R, at most 5% of the run; 0: 10 steps, or more for a large table")
        delta: float = setting(2.0, 1, help="δ: a class keeps δ times its total of entries")
        rounds: int = setting(10, 1, help="K, of the solver")

    requires = ("fixmatch",)
    rank = -3  # it replaces the guess, so other refiners come after
    conflicts: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("acr", "tras"), "pseudo-labels that match the pool's mix would be shifted away from it"),
        "cossl": "each replaces the pseudo-labels with its own",
        "crest": "the table of predictions does not survive retraining from scratch",
    }

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        shape = (len(task.pool_rows), task.num_classes)
        period = config.refresh_every or max(10, shape[0] * shape[1] // CELLS_PER_STEP)
        self.refresh_every = task.capped(period, 0.05)
        self.warmup = config.warmup_share * task.steps
        self.estimation_steps = max(1, round(config.estimation_share * task.steps))
        self.candidate_every = self.refresh_every * max(1, min(200, self.estimation_steps // 10) // self.refresh_every)
        self.raw = nn.Buffer(torch.zeros(shape))  # P
        self.refined = nn.Buffer(torch.zeros(shape))  # Q
        self.started = nn.Buffer(torch.tensor(False))
        self.pool_prior = nn.Buffer(task.prior)
        self.accepted = nn.Buffer(torch.zeros(task.num_classes))  # the sum of the accepted estimates
        self.known = nn.Buffer(task.counts * (task.pool_rows.start == 0), persistent=False)  # labeled pool rows
        self._filled = False  # only saves looking again

    def plan(self, stages: list[Stage]) -> list[Stage]:
        if self.config.pool_mix == "labeled":
            return stages
        first = Stage(name=ESTIMATION, steps=self.estimation_steps, parts=(self.name,))
        return [first, replace(stages[0], reset=True), *stages[1:]]

    def enter(self, run: Run) -> None:
        if run.stage.name == ESTIMATION:
            rows, _ = split_held_out(run.labels, self.config.held_out)
            run.set_labeled(rows, run.labels[rows])
        elif run.stages[0].name == ESTIMATION and run.stage is run.stages[1]:
            if self.accepted.any():
                self.pool_prior.copy_(normalise(self.accepted))
            else:
                log.info("DARP accepted no exact estimate of the pool's mix, and uses the nearest positive one.")
                self.pool_prior.copy_(fit_positive(*self._measure(run), self.task.prior.double()))
            run.set_labeled(torch.arange(len(run.labels)), run.labels)

    def _measure(self, run: Run) -> tuple[Tensor, Tensor]:
        """The confusion on the held-out images, and the pool's mean prediction."""
        _, rows = split_held_out(run.labels, self.config.held_out)
        held_out, pool = (run.logits(some).cpu().double().softmax(1) for some in (rows, self.task.unlabeled_rows))
        return confusion(held_out, run.labels[rows]), pool.mean(0)

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        refined = self.refined[batch.pool_rows - self.task.pool_rows.start]
        return Guess.of_probs(torch.where(self.started, refined, guess.probs))

    def observe(self, step: Step) -> None:
        self.raw[step.batch.pool_rows - self.task.pool_rows.start] = step.logits.weak.softmax(-1)

    def refresh(self, run: Run) -> None:
        if run.stage.name == ESTIMATION:
            due = run.number % self.candidate_every < self.refresh_every
            if due and (prior := invert(*self._measure(run))) is not None:
                self.accepted.add_(prior.to(self.accepted))
        elif run.number >= self.warmup:
            if not self._filled:  # a short run has not met every image yet
                unseen = (self.raw.sum(1) == 0).nonzero()[:, 0]
                self.raw[unseen] = run.logits(unseen + self.task.pool_rows.start).softmax(1)
                self._filled = True
            totals = self.known + self.pool_prior * len(self.task.unlabeled_rows)
            self.refined.copy_(match_totals(self.raw, totals, self.config.delta, self.config.rounds))
            self.started.fill_(True)

    def report(self) -> dict[str, Tensor]:
        return {"estimated_mix": self.pool_prior}

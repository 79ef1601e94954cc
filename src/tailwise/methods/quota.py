from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from tailwise.core.priors import normalise
from tailwise.core.strata import rank_in_class
from tailwise.methods import Batch, Guess, Part, Run, Stage, Step, Task, register, setting
from tailwise.methods.blocks.losses import soft_consistency
from tailwise.methods.blocks.pool_mix import aligned, estimate_mix, steadied

CENSUS_ROWS = 5000  # of the pool, that the mix is estimated from
ROUND_VALUES = 20_000_000  # probabilities stored for one round


@register("quota")
class Quota(Part):
    """Pseudo-labels by quota, from a mix that they never feed (tailwise's own, for training from scratch).

    A few short labels-only runs, each without one fold of the labels, estimate the pool's mix. Then training goes in
    rounds: score the pool, hold the predictions to that mix, and train on each class's surest images.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        folds: int = setting(3, 2, 20)  # labels-only runs that estimate the pool's mix
        fold_steps: int = setting(1200, 1)  # at most a third of the run's steps
        rounds: int = setting(14, 1)  # or more, where a round would pass over the pool many times
        first_share: float = setting(0.3, 0.01, 1)  # of each class that the first round trains on
        last_share: float = setting(0.9, 0.01, 1)  # and the last
        temperature: float = setting(0.5, 0.01)  # of the targets
        least_steps: int = setting(1000, 0)  # a shorter run ignores the pool; for 10 classes, and more for more
        tau: float = setting(0.8, 0)  # at prediction, of the log share that each class had in training
        steady: bool = True  # draw the estimate towards a power of the labeled counts

    requires = ("la",)
    conflicts: ClassVar[dict[str, str]] = dict.fromkeys(
        ("fixmatch", "posthoc", "crt"), "quota makes its own pseudo-labels, stages and final adjustment"
    )
    uses_pool = True
    stores_targets = True
    pretrained_defaults: ClassVar[dict[str, Any]] = {"least_steps": 0}

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        classes, self.pool = task.num_classes, range(task.num_labeled, task.num_rows)
        self.refresh_every = max(1, min(task.steps // config.rounds, 4 * len(self.pool) // task.pool_batch))
        # Scoring an image costs a third of training on it, so a round scores no more than half of what it draws.
        round_rows = min(len(self.pool), self.refresh_every * task.pool_batch // 2, ROUND_VALUES // classes)
        self.held_out_logits = nn.Buffer(torch.zeros(task.num_labeled, classes))
        self.census_logits = nn.Buffer(torch.zeros(config.folds, min(len(self.pool), CENSUS_ROWS), classes))
        self.mix = nn.Buffer(normalise(torch.ones(classes)))
        self.targets = nn.Buffer(torch.zeros(round_rows, classes))
        self.slots = nn.Buffer(torch.zeros(task.num_rows, dtype=torch.int64))  # of each scored row in `targets`
        self.target_log_prior = nn.Buffer(torch.zeros(classes))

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
        index, labels = names.index(run.stage.name), run.labels
        fold_of = self._folds(labels)
        if index:
            ended = (fold_of == index - 1).nonzero()[:, 0]
            self.held_out_logits[ended] = run.logits(ended)
            self.census_logits[index - 1] = run.logits(self._sample(self.census_logits.shape[1], seed=0))
        kept = (fold_of != index).nonzero()[:, 0]
        run.set_labeled(kept, labels[kept])
        if index == self.config.folds:
            self._estimate_mix(labels, fold_of >= 0)
            self.refresh(run)

    def _folds(self, labels: Tensor) -> Tensor:
        """Each class is dealt out evenly. A class's only image is in no fold, and is always trained on."""
        places = _ranks(labels, torch.rand(len(labels), generator=torch.Generator().manual_seed(0)))
        return torch.where(self.task.counts[labels] > 1, places % self.config.folds, -1)

    def _sample(self, size: int, seed: int) -> Tensor:
        return self.pool.start + torch.randperm(len(self.pool), generator=torch.Generator().manual_seed(seed))[:size]

    def _estimate_mix(self, labels: Tensor, held_out: Tensor) -> None:
        pool_logits, logits = self.census_logits.flatten(0, 1).cpu(), self.held_out_logits.cpu()
        mix = estimate_mix(pool_logits, logits[held_out], labels[held_out], self.task.counts)
        self.mix.copy_(steadied(mix, self.task.counts) if self.config.steady else mix)

    def refresh(self, run: Run) -> None:
        config, progress = self.config, run.number / run.stage.steps
        if progress == 1:
            return
        rows = self._sample(len(self.targets), seed=run.number).to(self.mix.device)
        logits = aligned(run.logits(rows), self.mix)
        best, labels = logits.topk(2, 1)
        labels, share = labels[:, 0], config.first_share + (config.last_share - config.first_share) * progress
        kept = _ranks(labels, best[:, 0] - best[:, 1]) < share * torch.bincount(labels)[labels]
        self.targets.copy_((logits / config.temperature).softmax(1))
        self.slots[rows] = torch.arange(len(rows), device=rows.device)
        self.target_log_prior.copy_(self.targets[kept].mean(0).clamp_min(0.01 / len(self.mix)).log())
        run.set_pool(rows[kept])

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return Guess.of_probs(self.targets[self.slots[batch.pool_rows]])

    def losses(self, step: Step) -> dict[str, Tensor]:
        # Each set is adjusted by its own mix, so that the raw logits stay those for equal classes.
        return {"quota": soft_consistency(step.logits.strong + self.target_log_prior, step.guess.probs)}

    def prediction_offset(self, run: Run) -> Tensor:
        """A class that was seen in few different images is memorised, and scores too low on new ones."""
        pool_weight = self.task.pool_batch / self.task.labeled_batch
        return -self.config.tau * (self.task.prior.to(self.mix.device) + pool_weight * self.mix).log()

    def report(self) -> dict[str, Tensor]:
        return {"estimated_mix": self.mix}


def _ranks(labels: Tensor, scores: Tensor) -> Tensor:
    """From 0 for each class's highest score."""
    return torch.from_numpy(rank_in_class(labels.cpu().numpy(), -scores.cpu().numpy())).to(labels.device)

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.methods import Batch, Feed, Guess, Part, Run, Stage, Step, Task, register, setting, soft_consistency
from tailwise.stats.priors import histogram, normalise

EPOCHS = 86  # of the published run


@register("simpro")
class SimPro(Part):
    """Expectation-maximisation of the pool's mix, with one head (Du et al., ICML 2024).

    This follows the released code, which fixes μ and leaves the label counts unweighted. μ is a setting apart from the
    batch sizes, so that the losses and priors are balanced in the same way under any recipe.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        tau: float = setting(2.0, 0, help="multiplies both log priors; published as 1 for 100 classes or more")
        pool_ratio: int = setting(8, 1, help="μ: the pool images that are counted for each labeled one")
        momentum: float = setting(0.9, 0, 1, help="of both priors, from epoch to epoch")
        refresh_every: int = setting(500, 1, help="steps of an epoch; at most 1/86 of the run")

    uses_pool = True
    removes_prior = True
    conflicts: ClassVar[dict[str, str]] = {"fixmatch": "simpro replaces FixMatch's loss with its own"}
    pretrained_defaults: ClassVar[dict[str, Any]] = {"tau": 1.0}
    feeds = (Feed("labeled strong", "labeled", "strong"),)

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.refresh_every = task.capped(config.refresh_every, 1 / EPOCHS)
        pool_batches = len(task.pool_rows) // (config.pool_ratio * task.labeled_batch)
        self.alpha = max(1, task.num_labeled // task.labeled_batch) / max(1, pool_batches)
        self.pool_weight = config.pool_ratio * task.labeled_batch / task.pool_batch
        self.pool_prior = nn.Buffer(normalise(torch.ones(task.num_classes)))  # π
        self.joint_prior = nn.Buffer(task.prior)  # φ, of all that is trained on
        self.pool_counts = nn.Buffer(torch.zeros(task.num_classes))
        self.label_counts = nn.Buffer(torch.zeros(task.num_classes))

    def plan(self, stages: list[Stage]) -> list[Stage]:
        return [replace(stage, standard_loss=False) for stage in stages]

    def offset(self, prior: Tensor) -> Tensor:
        return (prior**self.config.tau + 1e-12).log()

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return guess.shifted(self.offset(self.pool_prior))

    def losses(self, step: Step) -> dict[str, Tensor]:
        guess, offset = step.guess, self.offset(self.joint_prior)
        labeled = torch.cat([step.logits.labeled, step.batch.extra_logits["labeled strong"]])
        confident = guess.confidence >= self.task.threshold
        return {
            "labeled": self.alpha * F.cross_entropy(labeled + offset, step.labels.repeat(2)),
            "consistency": soft_consistency(step.logits.strong + offset, guess.probs, confident),
        }

    def observe(self, step: Step) -> None:
        guess = step.guess
        confident = guess.confidence >= self.task.threshold
        self.pool_counts.add_(self.pool_weight * (guess.probs * confident[:, None]).sum(0))
        self.label_counts.add_(histogram(step.labels, torch.ones_like(step.labels), self.task.num_classes))

    def refresh(self, run: Run) -> None:
        self.pool_prior.lerp_(self.pool_counts / (self.pool_counts.sum() + 1), 1 - self.config.momentum)
        self.joint_prior.lerp_(normalise(self.label_counts + self.pool_counts), 1 - self.config.momentum)
        self.pool_counts.zero_()
        self.label_counts.zero_()

    def report(self) -> dict[str, Tensor]:
        return {"estimated_mix": normalise(self.pool_prior)}

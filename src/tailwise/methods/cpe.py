import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.core.records import Views
from tailwise.methods import Batch, Guess, Part, Stage, Step, Task, linear_head, register, setting

NORM_MOMENTUM = 0.1
PRETRAINED_LENGTH = 10.0  # of normalised pretrained features, which at unit variance are too long for the rate


@register("cpe")
class CPE(Part):
    """Complementary experts: three heads, for consistent, uniform and reversed pools (Ma et al., AAAI 2024).

    The three batch norms act on the pooled features; the released code has them just before pooling. As there, each
    normalises the whole batch. Classes are ranked by their counts, where that code uses indices.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        tau: float = setting(2.0, 0, help="the experts adjust by 0, τ and 2τ; the second predicts")
        medium_from: float = setting(
            0.2, 0, 1, help="share of classes before the medium ones; published as 0.35 for 100"
        )
        tail_from: float = setting(0.4, 0, 1, help="and before the tail; published as 0.7 for 100")

    uses_pool = True
    final_head = True
    conflicts: ClassVar[dict[str, str]] = dict.fromkeys(
        ("fixmatch", "simpro", "cdmad"), "cpe's experts have consistency losses of their own"
    )
    pretrained_defaults: ClassVar[dict[str, Any]] = {"tau": 1.0}

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.experts = nn.ModuleList(linear_head(task) for _ in range(3))
        scale = PRETRAINED_LENGTH / math.sqrt(task.width) if task.pretrained else 1.0
        # Flat, as the optimizer spares one-dimensional parameters from weight decay.
        self.scales = nn.Parameter(torch.full((3 * task.width,), scale))
        self.shifts = nn.Parameter(torch.zeros(3 * task.width))
        self.mean = nn.Buffer(torch.zeros(task.width))
        self.variance = nn.Buffer(torch.ones(task.width))
        self.log_prior = nn.Buffer(task.prior.log())
        larger = (task.counts > task.counts[:, None]).sum(1)
        firsts = torch.tensor([0, config.medium_from, config.tail_from]).mul(task.num_classes).round()
        self.learns = nn.Buffer((larger >= firsts[:, None]).float())  # [norm, class]: which pseudo-labels it takes

    def plan(self, stages: list[Stage]) -> list[Stage]:
        return [replace(stage, standard_loss=False) for stage in stages]

    def normed(self, features: Tensor, variance: Tensor, mean: Tensor) -> Tensor:
        """`[..., width]` to `[..., 3, width]`: through the head, medium and tail norms."""
        standard = (features - mean) * (variance + 1e-5).rsqrt()
        return standard[..., None, :] * self.scales.view(3, -1) + self.shifts.view(3, -1)

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        """Only the log reads this: the standard head does not learn here."""
        return Guess.of(self.predict(batch.features.weak.detach()))

    def losses(self, step: Step) -> dict[str, Tensor]:
        variance, mean = _moments(step.features)
        normed = step.features.map(lambda features: self.normed(features, variance, mean))
        terms = {}
        for index, expert in enumerate(self.experts):
            labeled = expert(normed.labeled.mean(-2)) + index * self.config.tau * self.log_prior
            guess, strong = Guess.of(expert(normed.weak.mean(-2))), expert(normed.strong)
            picked = guess.labels[:, None, None].expand(*strong.shape[:-1], 1)
            errors = -strong.log_softmax(-1).gather(-1, picked)[..., 0].mean(0)  # [pool batch, norm]
            counted = self.learns.T[guess.labels] * (guess.confidence >= self.task.threshold)[:, None]
            terms[f"labeled_{index + 1}"] = F.cross_entropy(labeled, step.labels)
            terms[f"consistency_{index + 1}"] = (errors * counted).sum() / counted.sum().clamp_min(1)
        return terms

    def observe(self, step: Step) -> None:
        variance, mean = _moments(step.features)
        self.variance.lerp_(variance, NORM_MOMENTUM)
        self.mean.lerp_(mean, NORM_MOMENTUM)

    def predict(self, features: Tensor) -> Tensor:
        return self.experts[1](self.normed(features, self.variance, self.mean).mean(-2))


def _moments(features: Views) -> tuple[Tensor, Tensor]:
    rows = torch.cat([features.labeled, features.weak, features.strong.flatten(0, 1)])
    mean = rows.mean(0)
    return (rows - mean).square().mean(0), mean

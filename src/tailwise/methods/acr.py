from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.core.records import Views
from tailwise.methods import Batch, Guess, Part, Run, Step, Task, consistency, linear_head, register, setting
from tailwise.stats.priors import histogram, normalise, reverse_by_rank, symmetric_kl


@register("acr")
class ACR(Part):
    """Adaptive consistency regularizer (Wei and Gan, CVPR 2023).

    Equation numbers are the paper's. Unlike the released program, this counts every confident image in the pool's
    histogram, reverses the prior by frequency rank, and leaves τ(t) alone until there are distances to refresh it from.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        tau: float = setting(2.0, 0, help="of the balanced head's labeled loss, Eq. 3")
        target_tau: float = setting(2.0, 0, help="of its pseudo-labels, Eq. 4; also where τ(t) starts")
        momentum: float = setting(0.99, 0, 1, help="of the estimate of the pool's mix")
        warmup: int = setting(3000, 0, help="steps before the estimate moves; at most 30% of the run")
        refresh_every: int = setting(500, 1, help="at most 2% of the run")
        paced: bool = setting(False, help="τ follows how far the labels are memorised; true in the fast recipe")
        # Table 5's ablations. The sixth is train.labeled_in_pool.
        mask_principle: bool = setting(True, help="either guess's confidence keeps an image, Eq. 8")
        adaptive: bool = setting(True, help="off: τ(t) stays where it starts")
        adjust_balanced_targets: bool = setting(True, help="off: the balanced head's pseudo-labels are not adjusted")
        balanced_softmax: bool = setting(True, help="off: plain cross-entropy in Eq. 3")
        balanced_gradients: bool = setting(True, help="off: the balanced head does not train the encoder")

    requires = ("fixmatch",)
    uses_pool = True
    final_head = True
    # τ = 2 suits a network that has memorised its labels. A head on pretrained features has not, and collapses.
    pretrained_defaults: ClassVar[dict[str, Any]] = {"tau": 1.0, "target_tau": 1.0}
    fast_defaults: ClassVar[dict[str, Any]] = {"paced": True}

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.warmup = task.capped(config.warmup, 0.3)
        self.refresh_every = task.capped(config.refresh_every, 0.02)
        self.head = linear_head(task)
        uniform = normalise(torch.ones(task.num_classes))
        self.log_prior = nn.Buffer(task.prior.log())
        self.anchors = nn.Buffer(torch.stack([task.prior, uniform, reverse_by_rank(task.prior)]))
        self.estimate = nn.Buffer(uniform)
        self.distance_sum = nn.Buffer(torch.zeros(3))
        self.distance_count = nn.Buffer(torch.zeros(()))
        self.adaptive_tau = nn.Buffer(torch.tensor(config.target_tau))

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        adjusted = guess.shifted(-self.adaptive_tau * self.log_prior)
        return adjusted.or_confident(guess) if self.config.mask_principle else adjusted

    def losses(self, step: Step) -> dict[str, Tensor]:
        config = self.config
        logits = self._balanced_logits(step)
        labeled = logits.labeled + config.tau * self.log_prior if config.balanced_softmax else logits.labeled
        target = Guess.of(step.logits.weak)
        if config.adjust_balanced_targets:
            target = target.shifted(-config.target_tau * self.log_prior)  # Eq. 4
        if config.mask_principle:
            target = target.or_confident(Guess.of(logits.weak))  # Eq. 8
        return {
            "balanced_labeled": F.cross_entropy(labeled, step.labels),  # Eq. 3
            "balanced_consistency": consistency(logits.strong, target, self.task.threshold),  # Eq. 5
        }

    def _balanced_logits(self, step: Step) -> Views:
        features = step.features if self.config.balanced_gradients else step.features.map(Tensor.detach)
        return features.map(self.head)

    def observe(self, step: Step) -> None:
        guess, started = Guess.of(self.head(step.features.weak)), step.batch.number >= self.warmup
        counted = (guess.confidence >= self.task.threshold) & (step.batch.pool_rows >= self.task.num_labeled) & started
        observed = normalise(histogram(guess.labels, counted, self.task.num_classes))
        self.estimate.lerp_(observed, (1 - self.config.momentum) * counted.any())
        self.distance_sum.add_(self.distances() * started)
        self.distance_count.add_(started)

    def distances(self) -> Tensor:
        """From the estimate to the consistent, uniform and reversed anchors, Eq. 6."""
        return symmetric_kl(self.anchors, self.estimate)

    def refresh(self, run: Run) -> None:
        if self.config.adaptive:
            weights = (self.distance_sum / self.distance_count.clamp_min(1)).softmax(0)
            tau = self.config.target_tau * weights[0]  # Eq. 7
            self.adaptive_tau.copy_(torch.where(self.distance_count > 0, tau, self.adaptive_tau))
        self.distance_sum.zero_()
        self.distance_count.zero_()

    def report(self) -> dict[str, Tensor]:
        return {"estimated_mix": self.estimate, "distances": self.distances(), "tau": self.adaptive_tau}

    def predict(self, features: Tensor) -> Tensor:
        return self.head(features)

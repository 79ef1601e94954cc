from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.methods import Batch, Feed, Guess, Part, Run, Step, Task, register, setting, soft_consistency
from tailwise.methods.blocks.queues import ClassQueues
from tailwise.stats.priors import histogram


@register("daso")
class DASO(Part):
    """Distribution-aware semantics-oriented pseudo-labels (Oh et al., CVPR 2022).

    The head's guess is blended with the nearest prototype's, the more so the more its class is over-predicted. The
    released code fills the queues in training mode, which overwrites the averaged encoder's batch-norm statistics; here
    that encoder is in evaluation mode, and a batch joins the queues after its step.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        queue: int = setting(256, 1, 65536, help="L, features of each class; at least the labeled batch")
        prototype_temperature: float = setting(0.05, 1e-3, help="T_proto")
        mix_temperature: float = setting(
            0.3, 1e-3, help="T_dist; the paper has 1.5 for CIFAR10-LT with a consistent pool"
        )
        align_weight: float = setting(1.0, 0, help="λ_align")
        warmup: int = setting(5000, 0, help="P, steps of plain FixMatch; at most 10% of the run")
        refresh_every: int = setting(100, 1, help="steps over which pseudo-labels are counted; at most 2% of the run")

    requires = ("fixmatch",)
    rank = -1
    dispensable_losses = ("align",)
    feeds = (Feed("prototypes", "labeled", "weak", "averaged"),)

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.warmup = task.capped(config.warmup, 0.1)
        self.refresh_every = task.capped(config.refresh_every, 0.02)
        self.queues = ClassQueues(task.num_classes, max(config.queue, task.labeled_batch), task.width)
        self.started = nn.Buffer(torch.tensor(False))
        self.counts = nn.Buffer(torch.zeros(task.num_classes))
        self.trust = nn.Buffer(torch.zeros(task.num_classes))  # υ, in the prototypes

    def enter(self, run: Run) -> None:
        if run.stage.reset:
            for buffer in self.buffers():
                buffer.zero_()

    def similarity(self, features: Tensor) -> Tensor:
        cosines = F.normalize(features, dim=-1) @ F.normalize(self.queues.sums, dim=-1).T
        return cosines / self.config.prototype_temperature

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        semantic = self.similarity(batch.features.weak.detach()).softmax(-1)
        return Guess.of_probs(guess.probs.lerp(semantic, (self.trust[guess.labels] * self.started)[:, None]))

    def losses(self, step: Step) -> dict[str, Tensor]:
        target = self.similarity(step.features.weak.detach()).softmax(-1)
        align = soft_consistency(self.similarity(step.features.strong), target)
        return {"align": self.config.align_weight * self.started * align}

    def observe(self, step: Step) -> None:
        guess = step.guess
        self.counts.add_(histogram(guess.labels, torch.ones_like(guess.confidence), self.task.num_classes))
        self.queues.push(step.batch.extra["prototypes"], step.labels)
        self.started.logical_or_(step.batch.number + 1 >= self.warmup)

    def refresh(self, run: Run) -> None:
        self.trust.copy_((self.counts / self.counts.max().clamp_min(1)) ** (1 / self.config.mix_temperature))
        self.counts.zero_()
        self.queues.recount()

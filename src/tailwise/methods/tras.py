from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.methods import Batch, Guess, Part, Step, Task, linear_head, register, setting, soft_consistency
from tailwise.stats.priors import normalise


@register("tras")
class TRAS(Part):
    """Transfer and share: a student head imitates the standard head, pushed towards the tail (Wei et al., 2022).

    This follows the released code: the teacher's own pseudo-labels are adjusted, the student's weak view picks the
    strength and the mask, and the target has a temperature.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        tail_strength: float = setting(2.0, 0, help="A: what rare classes add to τ")
        base_strength: float = setting(2.0, 0, help="B: the τ that all classes have")
        temperature: float = setting(2.0, 1e-3, help="of the student's target")
        teacher_tau: float = setting(1.0, 0, help="of the teacher's own pseudo-labels")
        warmup: int = setting(5500, 0, help="steps before the student learns; at most 10% of the run")

    requires = ("fixmatch",)
    final_head = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.warmup = task.capped(config.warmup, 0.1)
        self.head = linear_head(task)
        self.log_prior = nn.Buffer(task.prior.log())
        self.strength = nn.Buffer(config.tail_strength * normalise(1 / task.counts) + config.base_strength)  # τ

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return guess.shifted(-self.config.teacher_tau * self.log_prior)

    def target(self, teacher_logits: Tensor, student_labels: Tensor) -> Tensor:
        shifted = teacher_logits - self.strength[student_labels][:, None] * self.log_prior
        return (shifted / self.config.temperature).softmax(-1)

    def losses(self, step: Step) -> dict[str, Tensor]:
        student, started = step.features.map(self.head), step.batch.number >= self.warmup
        guess = Guess.of(student.weak)
        target = self.target(step.logits.strong.detach(), guess.labels)
        pool = soft_consistency(student.strong, target, guess.confidence >= self.task.threshold)
        labeled = F.cross_entropy(student.labeled + self.log_prior, step.labels)
        return {"balanced_labeled": started * labeled, "balanced_consistency": started * pool}

    def predict(self, features: Tensor) -> Tensor:
        return self.head(features)

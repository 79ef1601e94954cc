from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from tailwise.methods import Feed, Part, Stage, Step, Task, linear_head, register, setting


@register("crt")
class ClassifierRetraining(Part):
    """Classifier re-training: a fresh head, fitted last on class-balanced batches (Kang et al., ICLR 2020).

    This is the paper's form, on the averaged encoder in evaluation mode, with CoSSL's optimizer. DARP's and DASO's
    programs weight the loss instead, and let batch-norm statistics drift.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        head_share: float = setting(0.02, 0.001, 10, help="length of the head's extra stage, as a share of the run")
        least_steps: int = setting(500, 1, help="of that stage, as a fresh head needs them; at most 25% of the run")
        rate: float = setting(0.002, 0, help="of the head's own Adam")
        weight_decay: float = setting(5e-4, 0, help="L2, on its weight")
        view: Literal["weak", "strong"] = setting("weak", help="of the images that the head learns from")

    final_head = True
    rank = 5  # its stage comes after all others

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.head = linear_head(task)
        self.own_adam = (config.rate, config.weight_decay)
        self.feeds = (Feed("balanced", "balanced", config.view, "averaged"),)

    def plan(self, stages: list[Stage]) -> list[Stage]:
        return [*(stage.without(self.name) for stage in stages), self.head_stage()]

    def head_stage(self) -> Stage:
        steps = max(round(self.config.head_share * self.task.steps), self.task.capped(self.config.least_steps, 0.25))
        return Stage(name="head", steps=steps, parts=(self.name,), frozen=True, standard_loss=False)

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {
            "balanced_labeled": F.cross_entropy(self.head(step.batch.extra["balanced"]), step.batch.balanced_labels)
        }

    def predict(self, features: Tensor) -> Tensor:
        return self.head(features)

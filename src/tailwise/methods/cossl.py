from dataclasses import dataclass, replace
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.methods import Batch, Feed, Guess, Stage, Step, Task, register, setting
from tailwise.methods.crt import ClassifierRetraining


@register("cossl")
class CoSSL(ClassifierRetraining):
    """Co-learning of encoder and balanced head, with tail-class feature enhancement (Fan et al., CVPR 2022).

    The head supplies pseudo-labels and the averaged encoder supplies features; no gradient passes between them.
    The head's first stage is the released ImageNet-127 form on all data; the CIFAR code builds a fixed feature set.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(ClassifierRetraining.Config):
        view: Literal["weak", "strong"] = setting("strong", help="of the images that the head learns from")
        joint_share: float = setting(0.2, 0.001, 0.999, help="the last share of the run, in which both learn together")
        least_blend: float = setting(0.6, 0, 1, help="λ_min: the labeled image's least share of a blend")

    requires = ("fixmatch",)
    rank = -3  # it replaces the guess, so other refiners come after

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.feeds += (Feed("partners", "any", config.view, "averaged"), Feed("pool", "pool", "weak", "averaged"))
        self.blend_chance = nn.Buffer(1 - task.counts / task.counts.max())

    def plan(self, stages: list[Stage]) -> list[Stage]:
        *earlier, main = stages
        joint = max(1, round(self.config.joint_share * main.steps))
        turn = 1 - joint / main.steps
        return [
            *earlier,
            replace(main.without(self.name), steps=main.steps - joint, span=(0.0, turn)),
            self.head_stage(),
            replace(main, name="joint", steps=joint, span=(turn, 1.0), reset=False),
        ]

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return Guess.of(self.head(batch.extra["pool"]))

    def enhanced(self, batch: Batch) -> Tensor:
        """The class-balanced features, blended with those of any image the more often the rarer their class."""
        chance, share = batch.labeled_noise[:, :2].unbind(1)
        partner_share = (chance < self.blend_chance[batch.balanced_labels]) * share * (1 - self.config.least_blend)
        return torch.lerp(batch.extra["balanced"], batch.extra["partners"], partner_share[:, None])

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {"balanced_labeled": F.cross_entropy(self.head(self.enhanced(step.batch)), step.batch.balanced_labels)}

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from tailwise.methods import Batch, Feed, Guess, Part, Run, Step, register, setting, soft_consistency


@register("cdmad")
class CDMAD(Part):
    """Debiasing by the logits of a blank image, in pseudo-labels and predictions (Lee and Kim, CVPR 2024).

    The blank is all ones after normalisation, as in the released code; the paper says white. It shares the step's batch
    statistics, where that code gives it a training-mode pass of its own. On cached features it is the mean embedding.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        warmup_share: float = setting(0.202, 0, 1, help="of the run, before pseudo-labels are debiased")
        weight: float = setting(1.0, 0, help="of the consistency loss")

    uses_pool = True
    conflicts: ClassVar[dict[str, str]] = dict.fromkeys(
        ("fixmatch", "simpro"), "cdmad has a consistency loss of its own, with soft labels and no threshold"
    )
    # At full weight, soft labels without a threshold drag a linear head below what the labels alone give.
    pretrained_defaults: ClassVar[dict[str, Any]] = {"weight": 0.25}
    feeds = (Feed("blank", "any", "blank"),)

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        started = batch.progress >= self.config.warmup_share
        debiased = guess.shifted(-batch.extra_logits["blank"] * started)
        return Guess(debiased.log_probs, torch.ones_like(guess.confidence))

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {"consistency": self.config.weight * soft_consistency(step.logits.strong, step.guess.probs)}

    def prediction_offset(self, run: Run) -> Tensor:
        return -run.blank_logits()

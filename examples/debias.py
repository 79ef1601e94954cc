from dataclasses import dataclass

import torch
from torch import nn

from tailwise.methods import Part, register, setting


@register("debias")
class Debias(Part):
    """FixMatch, with pseudo-labels pushed away from the classes that it has lately favoured."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        strength: float = setting(0.5, 0, help="0 is plain FixMatch")
        momentum: float = setting(0.99, 0, 1, help="of the mean prediction")

    requires = ("fixmatch",)

    def __init__(self, config, task):
        super().__init__(config, task)
        self.mean = nn.Buffer(torch.ones(task.num_classes) / task.num_classes)

    def refine(self, guess, batch):
        return guess.shifted(-self.config.strength * self.mean.log())

    def observe(self, step):
        self.mean.lerp_(step.logits.weak.softmax(-1).mean(0), 1 - self.config.momentum)

    def report(self):
        return {"mean_prediction": self.mean}

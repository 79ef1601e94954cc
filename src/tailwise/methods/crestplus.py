from dataclasses import dataclass

import torch
from torch import nn

from tailwise.methods import Batch, Guess, Part, Run, Step, Task, register, setting
from tailwise.methods.crest import generations
from tailwise.stats.priors import normalise

EPSILON = 1e-6


@register("crestplus")
class CReSTPlus(Part):
    """CReST with pseudo-labels aligned to a prior that flattens with each generation (Wei et al., CVPR 2021).

    As in the authors' code, the window of recent predictions starts uniform and is updated after use; DASO's version
    includes the current batch and lasts across generations.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        least_power: float = setting(0.5, 0, 1, help="s_min: the prior's exponent in the last generation")
        window: int = setting(128, 1, help="batches in the mean prediction; at most 2% of the run")

    requires = ("crest",)
    rank = -2

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.target = nn.Buffer(task.prior)
        self.window = nn.Buffer(normalise(torch.ones(task.capped(config.window, 0.02), task.num_classes)))

    def enter(self, run: Run) -> None:
        if run.stage in (stages := generations(run)):
            power = 1 - (1 - self.config.least_power) * stages.index(run.stage) / max(len(stages) - 1, 1)
            self.target.copy_(normalise(self.task.prior**power))
            self.window.fill_(1 / self.task.num_classes)

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return guess.shifted(((self.target + EPSILON) / (self.window.mean(0) + EPSILON)).log())

    def observe(self, step: Step) -> None:
        self.window.copy_(torch.cat([self.window[1:], step.logits.weak.softmax(-1).mean(0, keepdim=True)]))

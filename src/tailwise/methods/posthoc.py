from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from tailwise.methods import Part, Run, Task, register, setting
from tailwise.stats.priors import normalise


@register("posthoc")
class PostHocAdjustment(Part):
    """Logit adjustment at prediction; training is unchanged (Menon et al., ICLR 2021).

    Under CReST the prior is that of the last generation's labeled set.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        tau: float = setting(1.0, 0, help="multiplies the log prior")

    rank = 10  # after the parts that change the labeled set
    conflicts: ClassVar[dict[str, str]] = dict.fromkeys(
        ("la", "acr", "abc", "cdmad", "cossl", "cpe", "crt", "simpro", "tras"),
        "the label prior would be corrected twice",
    )

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.prior = nn.Buffer(task.prior)

    def enter(self, run: Run) -> None:
        self.prior.copy_(normalise(torch.bincount(run.labeled[1], minlength=self.task.num_classes)))

    def prediction_offset(self, run: Run) -> Tensor:
        return -self.config.tau * self.prior.log()

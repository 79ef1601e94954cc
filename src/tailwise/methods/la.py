from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from tailwise.methods import Batch, Part, register, setting


@register("la")
class LogitAdjustment(Part):
    """Logit adjustment in the labeled loss, or balanced softmax (Menon et al., ICLR 2021).

    Pseudo-labels, masks and predictions use the raw logits. Under CReST the prior is that of the enlarged labeled set.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        tau: float = setting(1.0, 0, help="multiplies the log prior")

    conflicts: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("acr", "tras", "simpro", "cdmad"), "the label prior would be corrected twice"),
        **dict.fromkeys(("abc", "cpe"), "the head that predicts is balanced already, and would be corrected twice"),
    }

    def adjust(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits + self.config.tau * batch.labeled_prior.log()

from dataclasses import dataclass

from torch import Tensor

from tailwise.methods import Part, Step, consistency, register, setting


@register("fixmatch")
class FixMatch(Part):
    """A confident prediction on the weak view becomes the label of the strong view (Sohn et al., NeurIPS 2020)."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        weight: float = setting(1.0, 0, help="λ_u")

    uses_pool = True

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {"consistency": self.config.weight * consistency(step.logits.strong, step.guess, self.task.threshold)}

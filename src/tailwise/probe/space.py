"""The coordinates that heads are fitted in. They are affine in the raw features, so a head folds back into them."""

from dataclasses import dataclass

import torch
from torch import Tensor

LENGTH = 10.0  # of a typical vector


@dataclass(frozen=True)
class Space:
    centre: Tensor
    basis: Tensor

    @classmethod
    def of(cls, sample: Tensor, whitening: float, width: int) -> "Space":
        """The sample's leading principal axes. `whitening` runs from 0, their own lengths, to 1, all equal."""
        centre = sample.mean(0)
        centred = sample - centre
        centred /= (unit := centred.abs().max().clamp_min(1e-30))
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(sample))
        variances, axes = variances[-width:].clamp_min(0), axes[:, -width:]
        gains = (variances + 0.1 * variances.mean() + 1e-12) ** (-whitening / 2)
        gains *= LENGTH / (variances @ gains.square()).sqrt().clamp_min(1e-6)
        return cls(centre, axes * gains / unit)

    def __call__(self, features: Tensor) -> Tensor:
        """Coordinates, then a constant 1 for the bias."""
        return torch.nn.functional.pad((features - self.centre) @ self.basis, (0, 1), value=1.0)

    def unfold(self, head: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias that give the same logits from raw features."""
        weight = self.basis @ head[:-1]
        return weight.T.contiguous(), head[-1] - self.centre @ weight

"""PCA whitening, in which heads are fitted. It is affine, so a head can be carried back to the raw features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise.stats.eigen import eigh

LENGTH = 10.0  # of a typical vector, which the penalties assume
STRENGTH = 0.25  # from 0, which keeps the axes' own lengths, to 1, which makes them equal
WIDTH = 320  # axes that are kept; more cost time and gain nothing
SAMPLE = 6000  # rows that are enough to find them
_CHUNK = 8192


@dataclass(frozen=True)
class Whitening:
    centre: Tensor
    basis: Tensor

    @classmethod
    def fit(cls, sample: np.ndarray, classes: int, strength: float = STRENGTH) -> "Whitening":
        """The sample's leading principal axes, the largest last."""
        centred = torch.tensor(sample, dtype=torch.float32)
        centred -= (centre := centred.mean(0))
        centred /= (unit := centred.abs().max().clamp_min(1e-20))
        width = min(WIDTH + classes // 4, *centred.shape)
        if centred.shape[1] > 2048:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                _, lengths, axes = torch.svd_lowrank(centred, width)
            variances, axes = lengths.flip(0).square() / len(sample), axes.flip(1)
        else:
            variances, axes = eigh(centred.T @ centred / len(sample))
        variances, axes = variances[-width:].clamp_min(0), axes[:, -width:]
        gains = (variances + 0.1 * variances.mean() + 1e-12) ** (-strength / 2)
        gains *= LENGTH / (variances @ gains.square()).sqrt().clamp_min(1e-6)
        return cls(centre, axes * gains / unit)

    def __call__(self, features: np.ndarray) -> Tensor:
        """Coordinates, then a constant 1 for the bias."""
        coordinates = torch.ones(len(features), self.basis.shape[1] + 1)
        for start in range(0, len(features), _CHUNK):
            chunk = torch.tensor(features[start : start + _CHUNK], dtype=torch.float32)
            coordinates[start : start + _CHUNK, :-1] = (chunk - self.centre) @ self.basis
        return coordinates

    def to_raw(self, heads: Tensor) -> Tensor:
        """[..., features + 1, classes] heads that give the same logits from raw features. The last row is the bias."""
        weights = self.basis @ heads[..., :-1, :]
        return torch.cat([weights, heads[..., -1:, :] - self.centre[None] @ weights], dim=-2)

    def from_raw(self, heads: Tensor) -> Tensor:
        """The inverse of `to_raw`. What a head reads from axes outside this space is lost."""
        weights = heads[..., :-1, :]
        lengths = self.basis.norm(dim=0)
        inside = (self.basis / lengths).T @ weights / lengths[:, None]
        return torch.cat([inside, heads[..., -1:, :] + self.centre[None] @ weights], dim=-2)

"""Cached embeddings, with noise in place of augmentation."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise.core.settings import setting
from tailwise.sources.base import Source

MASKS = 4096
CENTRE_SAMPLE = 10_000


@dataclass(frozen=True, kw_only=True)
class NoiseConfig:
    dropout: float = setting(0.4, 0, 0.95)  # share of a strong view's features that are set to their mean


class FeatureSource(Source):
    """The weak view is the embedding itself, and the blank item is the mean embedding."""

    noise_width = 1

    def __init__(self, features: np.ndarray, device: torch.device, config: NoiseConfig | None = None) -> None:
        super().__init__(features, device)
        keep = 1 - (config or NoiseConfig()).dropout
        # A bank of masks lets one random number stand for a row's whole mask.
        masks = np.random.default_rng(0).random((MASKS, features.shape[1]), np.float32) < keep
        self.masks = torch.from_numpy(masks).to(device).float() / keep
        self.sample = self.fetch(np.arange(0, len(self), max(1, len(self) // CENTRE_SAMPLE))).float()
        self.blank = self.sample.mean(0, keepdim=True)

    def weak(self, items: Tensor, noise: Tensor) -> Tensor:
        return items.float()

    def strong(self, items: Tensor, noise: Tensor) -> Tensor:
        return self.blank + (items - self.blank) * self.masks[(noise[:, 0] * MASKS).long()]

"""Images, augmented in batches on the device."""

import numpy as np
import torch
from torch import Tensor

from tailwise.augment.camera import CameraAugmenter
from tailwise.augment.views import AugmentConfig, Augmenter
from tailwise.encoders.image import channel_statistics
from tailwise.sources.base import Source

PREVIEWS = 8


class PixelSource(Source):
    def __init__(
        self,
        store: np.ndarray,
        device: torch.device,
        config: AugmentConfig | None = None,
        kind: type[Augmenter | CameraAugmenter] = Augmenter,
    ) -> None:
        super().__init__(store, device)
        self.augmenter = kind(store.shape[1], config or AugmentConfig()).to(device)
        self.noise_width, self.flips = self.augmenter.noise_width, self.augmenter.config.flip
        mean, std = channel_statistics(store)  # CDMAD's blank image is all ones after normalisation
        colour = torch.tensor((255 * (mean + std)).clip(0, 255).round().astype(np.uint8), device=device)
        self.blank = colour.repeat(1, *store.shape[1:3], 1)

    def weak(self, items: Tensor, noise: Tensor) -> Tensor:
        return self.augmenter.weak(items, noise)

    def strong(self, items: Tensor, noise: Tensor) -> Tensor:
        return self.augmenter.strong(items, noise)

    def previews(self) -> dict[str, np.ndarray]:
        """A few images beside their views, for the report."""
        random = np.random.default_rng(0)
        images = self.fetch(random.choice(len(self), min(PREVIEWS, len(self)), replace=False))
        noise = torch.from_numpy(random.random((len(images), self.noise_width), np.float32)).to(self.device)
        views = {"original": images, "weak": self.weak(images, noise), "strong": self.strong(images, noise)}
        return {name: view.byte().cpu().numpy() for name, view in views.items()}

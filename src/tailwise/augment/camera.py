"""Views as another shot of the same thing would be: smooth changes of framing and light, for pretrained networks."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.augment.views import AugmentConfig

TILT = math.radians(15)
# The largest changes. Zoom, aspect and light are logarithms of factors, and the shift is a share of half the side.
ZOOM, ZOOM_IN, ASPECT, SHIFT = 0.2, 0.05, 0.1, 0.15
SATURATION, CONTRAST, BRIGHTNESS, WHITE_BALANCE = 0.3, 0.4, 0.4, 0.05
WEAK = 0.4  # of a strong view's changes


class CameraAugmenter(nn.Module):
    """uint8 images to floats on the same scale."""

    noise_width = 13

    def __init__(self, side: int, config: AugmentConfig) -> None:
        super().__init__()
        self.config = config
        centres = (2 * torch.arange(side) + 1) / side - 1
        across, down = torch.meshgrid(centres, centres, indexing="xy")
        self.grid = nn.Buffer(torch.stack([across, down, torch.ones_like(down)], dim=2).flatten(0, 1))

    def weak(self, images: Tensor, noise: Tensor) -> Tensor:
        return self._view(images, noise, WEAK)

    def strong(self, images: Tensor, noise: Tensor) -> Tensor:
        return self._view(images, noise, 1.0)

    def _view(self, images: Tensor, noise: Tensor, strength: float) -> Tensor:
        changes = strength * (2 * noise[:, 2:] - 1)
        views = self._reframe(images.permute(0, 3, 1, 2).float(), noise[:, :2], changes[:, :5], strength)
        return (relight(views, changes[:, 5:]) if self.config.colour else views).permute(0, 2, 3, 1).contiguous()

    def _reframe(self, images: Tensor, noise: Tensor, changes: Tensor, strength: float) -> Tensor:
        tilt, zoom, aspect, right, down = changes.unbind(1)
        angle = TILT * tilt + 2 * math.pi * noise[:, 1] * self.config.turn
        mirror = torch.where(noise[:, 0] < 0.5 * self.config.flip, -1, 1)
        scale = ZOOM * zoom - ZOOM_IN * strength
        width, height = mirror * (scale + ASPECT * aspect).exp(), (scale - ASPECT * aspect).exp()
        cos, sin = angle.cos(), angle.sin()
        maps = torch.stack([cos * width, sin * width, -sin * height, cos * height, SHIFT * right, SHIFT * down], dim=1)
        grid = (self.grid @ maps.view(-1, 3, 2)).view(len(images), *images.shape[2:], 2)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def relight(images: Tensor, changes: Tensor) -> Tensor:
    """Float NCHW images, each with six `changes` from -1 to 1."""
    saturation, contrast, brightness, balance = changes[:, :, None, None].split([1, 1, 1, 3], dim=1)
    grey = images.mean(1, keepdim=True)
    mean = grey.mean((2, 3), keepdim=True)
    images = mean.lerp(grey.lerp(images, (SATURATION * saturation).exp()), (CONTRAST * contrast).exp())
    return images.mul_((BRIGHTNESS * brightness + WHITE_BALANCE * balance).exp()).clamp_(0, 255)

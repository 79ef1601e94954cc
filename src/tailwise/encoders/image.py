"""Encoders that take raw pixels, and their names."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.core import devices
from tailwise.core.errors import UserError
from tailwise.encoders.quick import SMALLEST_SIDE, QuickNet
from tailwise.encoders.resnet import SmallResNet50
from tailwise.encoders.wide_resnet import WideResNet

STATISTICS_PIXELS = 1_000_000


class ImageEncoder(nn.Module):
    """uint8 `[N, side, side, 3]` to features. `mean` and `std` are for pixels scaled to 0..1."""

    def __init__(self, body: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.body = body
        self.width: int = body.width
        self.mean = nn.Buffer(torch.tensor(list(mean)))
        self.std = nn.Buffer(torch.tensor(list(std)))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.body(self.normalised(pixels)).float()

    def normalised(self, pixels: Tensor) -> Tensor:
        images = ((pixels / 255 - self.mean) / self.std).permute(0, 3, 1, 2)  # a view that is channels-last already
        return images if devices.memory_format(pixels.device) == torch.channels_last else images.contiguous()


def mirror_mean(encoder: nn.Module, pixels: Tensor) -> Tensor:
    return (encoder(pixels) + encoder(pixels.flip(2))) / 2


def is_built_in(network: object) -> bool:
    """Whether it is one of the networks that the recipes were made for, and neither timm's nor a caller's."""
    return isinstance(network, str) and (network == "resnet50" or network.startswith(("wrn-", "quick-")))


def scratch_body(name: str, size: int | None = None) -> nn.Module:
    """A network with random weights. Some of timm's are built for one `size` of image."""
    if name == "resnet50":
        return SmallResNet50()
    if match := re.fullmatch(r"wrn-(\d+)-([1-9]\d*)", name):
        depth, widen = map(int, match.groups())
        if depth < 10 or depth % 6 != 4:
            raise UserError(f"A Wide ResNet's depth is 10, 16, 22, 28 and so on, not {depth}.")
        return WideResNet(depth, widen)
    if match := re.fullmatch(r"quick-(6|9|12)-([1-9]\d*)", name):
        return QuickNet(*map(int, match.groups()))
    from tailwise.encoders.timm_network import TimmNetwork  # timm is slow to import

    return TimmNetwork(name, size)


def scratch_encoder(name: str, store: np.ndarray) -> ImageEncoder:
    """A network with random weights, normalising by the statistics of the images that it will train on."""
    mean, std = channel_statistics(store)
    encoder = ImageEncoder(scratch_body(name, store.shape[1]), mean.tolist(), std.tolist())
    if isinstance(encoder.body, QuickNet):
        if store.shape[1] < SMALLEST_SIDE:
            raise UserError(f"{name} needs an --img-size of {SMALLEST_SIDE} or more.")
        encoder.body.fit_stem(encoder.normalised(torch.tensor(_sample(store))))
    return encoder


def channel_statistics(store: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, for pixels scaled to 0..1."""
    pixels = _sample(store).reshape(-1, 3) / 255
    return pixels.mean(0), pixels.std(0).clip(0.01)


def _sample(store: np.ndarray) -> np.ndarray:
    return store[:: max(1, store[..., 0].size // STATISTICS_PIXELS)]

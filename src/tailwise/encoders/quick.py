"""A shallow network that learns in few steps, after Jordan's "94% on CIFAR-10 in 3.29 seconds" (2024)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PATCH = 2
SMALLEST_SIDE = 9  # that survives the stem and three poolings


class ConvGroup(nn.Module):
    """Halves the image. With three convolutions, the last two are a residual branch."""

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Sequential(_conv(inputs, outputs), nn.MaxPool2d(2), *_activation(outputs))
        self.rest = nn.Sequential(
            *(m for _ in range(depth - 1) for m in (_conv(outputs, outputs), *_activation(outputs)))
        )
        self.residual = depth > 2

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return x + self.rest(x) if self.residual else self.rest(x)


class QuickNet(nn.Module):
    def __init__(self, depth: int, channels: int) -> None:
        """`depth` convolutions in three groups, which are `channels`, twice and four times as wide."""
        super().__init__()
        self.width = 4 * channels
        stem = 2 * 3 * PATCH**2
        self.whitening = nn.Buffer(torch.zeros(stem, 3, PATCH, PATCH))
        widths = (stem, channels, 2 * channels, 4 * channels)
        self.groups = nn.Sequential(*(ConvGroup(inputs, outputs, depth // 3) for inputs, outputs in pairwise(widths)))

    def fit_stem(self, images: Tensor) -> None:
        """Set the fixed first layer to whiten the small patches of these normalised images."""
        patches = F.unfold(images, PATCH).transpose(1, 2).flatten(0, 1).double()
        values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (vectors / (values + 5e-4).sqrt()).T.reshape(-1, 3, PATCH, PATCH)
        self.whitening.copy_(torch.cat([filters, -filters]))

    def forward(self, x: Tensor) -> Tensor:
        return self.groups(F.gelu(F.conv2d(x, self.whitening))).float().amax((2, 3))


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight[:inputs])  # the layer starts by passing its input on
    return conv


def _activation(width: int) -> tuple[nn.Module, nn.Module]:
    norm = nn.BatchNorm2d(width)
    norm.weight.requires_grad_(False)
    return norm, nn.GELU()

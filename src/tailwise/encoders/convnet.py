"""MobileNetV4's convolutional variants as a plain chain of layers, which runs without timm."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

FAMILY = "mobilenetv4_conv"


class ConvBlock(nn.Sequential):
    def __init__(self, layers: Sequence[nn.Module], residual: bool) -> None:
        super().__init__(*layers)
        self.residual = residual

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images).add_(images) if self.residual else super().forward(images)

    def folded(self) -> "ConvBlock":
        """A copy that computes the same in evaluation, with each batch norm inside its convolution."""
        layers: list[Any] = []
        for layer in copy.deepcopy(self).eval():
            layers.append(fuse_conv_bn_eval(layers.pop(), layer) if isinstance(layer, nn.BatchNorm2d) else layer)
        return ConvBlock(layers, self.residual)


class ConvNet(nn.Module):
    """Normalised NCHW images of any size, shrunk to `side`, -> the mean of the last feature map."""

    def __init__(self, blocks: Sequence[ConvBlock], side: int) -> None:
        super().__init__()
        self.blocks, self.side = nn.Sequential(*blocks), side
        self.width: int = [each for each in self.modules() if isinstance(each, nn.Conv2d)][-1].out_channels

    @classmethod
    def from_timm(cls, model: Any, side: int) -> "ConvNet":
        """Without the wide layer after the pooling, which is ImageNet's own and slows learning."""
        blocks = [ConvBlock(_plain([model.conv_stem, model.bn1]), residual=False)]
        blocks += [
            ConvBlock(_plain(list(block.modules())), block.has_skip) for stage in model.blocks for block in stage
        ]
        return cls(blocks, side)

    @classmethod
    def from_layout(cls, layout: Mapping[str, Any]) -> "ConvNet":
        """A folded network, awaiting its weights."""
        blocks = [
            ConvBlock(
                [nn.Conv2d(**each) if each else nn.ReLU(inplace=True) for each in block["layers"]], block["residual"]
            )
            for block in layout["blocks"]
        ]
        return cls(blocks, layout["side"])

    def layout(self) -> dict[str, Any]:
        """Of a folded network, as JSON: the arguments of each convolution, and none for a ReLU."""
        names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "groups")
        blocks = [
            {
                "layers": [{name: getattr(layer, name) for name in names if hasattr(layer, name)} for layer in block],
                "residual": block.residual,
            }
            for block in self._blocks()
        ]
        return {"blocks": blocks, "side": self.side}

    def forward(self, images: Tensor) -> Tensor:
        return self.blocks(self._shrunk(images)).mean((2, 3))

    def shrink(self, pixels: np.ndarray) -> np.ndarray:
        """The same for uint8 `[N, size, size, 3]`, where it costs far less."""
        return self._shrunk(torch.from_numpy(pixels).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous().numpy()

    def _shrunk(self, images: Tensor) -> Tensor:
        """Plain bilinear, which ONNX computes in the same way."""
        return images if images.shape[-1] == self.side else F.interpolate(images, self.side, mode="bilinear")

    def folded(self) -> "ConvNet":
        return ConvNet([block.folded() for block in self._blocks()], self.side).eval()

    def trainable(self, frozen: int) -> "ConvNet":
        """A copy whose first `frozen` blocks are fixed."""
        first, rest = self._blocks()[:frozen], copy.deepcopy(self._blocks()[frozen:])
        return ConvNet([*(block.folded().requires_grad_(False) for block in first), *rest], self.side)

    def _blocks(self) -> list[Any]:
        return list(self.blocks)


def _plain(modules: Sequence[Any]) -> list[nn.Module]:
    """timm keeps each activation inside its batch norm."""
    layers: list[nn.Module] = []
    for module in modules:
        if isinstance(module, nn.Conv2d):
            layers.append(module)
        elif isinstance(module, nn.BatchNorm2d):
            norm = nn.BatchNorm2d(module.num_features, module.eps)
            norm.load_state_dict(module.state_dict())
            layers += [norm, nn.ReLU(inplace=True)] if isinstance(module.act, nn.ReLU) else [norm]
    return layers

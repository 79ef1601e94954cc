"""The Wide ResNet of the FixMatch and ACR papers."""

import torch.nn.functional as F
from torch import Tensor, nn

SLOPE = 0.1


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, *, activate: bool) -> None:
        """Where the width changes, both paths get the same input: activated, or raw as in the released programs."""
        super().__init__()
        self.norm1 = nn.BatchNorm2d(inputs) if activate else None
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.norm2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        inputs = x if self.norm1 is None else F.leaky_relu(self.norm1(x), SLOPE, inplace=True)
        residual = self.conv2(F.leaky_relu(self.norm2(self.conv1(inputs)), SLOPE, inplace=True))
        return residual + (x if self.shortcut is None else self.shortcut(inputs))


class WideResNet(nn.Module):
    def __init__(self, depth: int, widen: int) -> None:
        super().__init__()
        self.width = 16
        layers: list[nn.Module] = [nn.Conv2d(3, self.width, 3, 1, 1, bias=False)]
        for group in range(3):
            for block in range((depth - 4) // 6):
                outputs, shrinks = 16 * widen * 2**group, group > 0 and block == 0
                layers.append(ResidualBlock(self.width, outputs, 2 if shrinks else 1, activate=not shrinks))
                self.width = outputs
        self.layers = nn.Sequential(*layers, nn.BatchNorm2d(self.width), nn.LeakyReLU(SLOPE, inplace=True))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="leaky_relu")

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).float().mean((2, 3))

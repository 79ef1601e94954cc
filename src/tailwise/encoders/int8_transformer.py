"""A vision transformer's inference, rearranged so that its matrices can be 8-bit integers."""

from typing import Any

import torch
from torch import Tensor, nn

from tailwise.encoders.int8 import Int8Linear, Linear
from tailwise.encoders.pretrained import Pretrained
from tailwise.encoders.transformer import attend


class Int8Transformer:
    """Gives the features of the encoder that it is built from, up to the rounding of `linear`.

    The residual stream is rotated, which layer norm does not notice. That spreads the few huge channels of a trained
    transformer over all of them, so that 8 bits suffice: the idea of QuaRot (Ashkboos et al., 2024).
    """

    @torch.no_grad()
    def __init__(self, encoder: Pretrained, linear: type[Linear] = Int8Linear) -> None:
        self.encoder, self.model = encoder, encoder.model
        self.rotation = _rotation(self.model.shape.width).to(self.model.cls_token.device)
        self.blocks = [_Block(block, self.rotation, linear) for block in self.model.blocks]

    def __call__(self, images: Tensor) -> Tensor:
        x = middle = self.model.embed(images) @ self.rotation
        for done, block in enumerate(self.blocks, 1):
            x = block(x)
            if done == self.encoder.middle:
                middle = x @ self.rotation.T
        return self.encoder.pool(middle, x @ self.rotation.T)


class _Block:
    def __init__(self, block: Any, rotation: Tensor, linear: type[Linear]) -> None:
        def reader(norm: nn.LayerNorm, layer: nn.Linear) -> Linear:
            return linear((layer.weight * norm.weight) @ rotation, layer(norm.bias))

        def writer(layer: nn.Linear, scale: nn.Module) -> Linear:
            turn = scale(torch.ones_like(layer.bias))[:, None] * rotation
            return linear(turn.T @ layer.weight, layer.bias @ turn)

        self.heads, self.eps = block.heads, block.norm1.eps
        self.qkv, self.project = reader(block.norm1, block.attn.qkv), writer(block.attn.proj, block.ls1)
        self.expand, self.contract = reader(block.norm2, block.mlp.fc1), writer(block.mlp.fc2, block.ls2)

    def __call__(self, x: Tensor) -> Tensor:
        x = self.project.add_to(x, attend(self.qkv.of_standardised(x, self.eps), self.heads))
        hidden = torch.ops.aten.gelu_(self.expand.of_standardised(x, self.eps))
        return self.contract.add_to(x, hidden, after_gelu=True)


def _rotation(width: int) -> Tensor:
    """A fixed random rotation that leaves the all-ones direction alone, and so commutes with layer norm."""
    generator = torch.Generator().manual_seed(0)
    frames = torch.randn(2, width, width, generator=generator)
    frames[:, :, 0] = 1
    frames, triangles = torch.linalg.qr(frames)
    first, second = frames * triangles.diagonal(dim1=1, dim2=2).sign()[:, None]
    return first @ second.T

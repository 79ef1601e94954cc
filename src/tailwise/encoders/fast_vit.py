"""A vision transformer's inference, rewritten so that its matrices can be 8-bit integers."""

from typing import Any

import torch
from timm.layers.mlp import Mlp
from timm.layers.norm import LayerNorm
from timm.models.vision_transformer import (  # type: ignore[attr-defined]  # where every timm version has them
    Attention,
    Block,
    LayerScale,
    VisionTransformer,
)
from torch import Tensor, nn
from torch.nn import functional as F

from tailwise.encoders.int8 import Int8Linear, Linear
from tailwise.encoders.pretrained import Pretrained

_NORMS = (nn.LayerNorm, LayerNorm)


class FastViT:
    """Gives the features of the encoder that it is built from, up to the rounding of `linear`.

    The residual stream is rotated, which layer norm does not notice. That spreads the few huge channels of a trained
    transformer over all of them, so that 8 bits suffice: the idea of QuaRot (Ashkboos et al., 2024).
    """

    @torch.no_grad()
    def __init__(self, encoder: Pretrained, linear: type[Linear] = Int8Linear) -> None:
        self.encoder, self.model = encoder, encoder.model
        self.rotation = _rotation(self.model.embed_dim).to(self.model.cls_token.device)
        self.blocks = [_Block(block, self.rotation, linear) for block in self.model.blocks]

    @staticmethod
    def supports(encoder: Pretrained) -> bool:
        """Only the plain transformer: timm's many variants change the block in ways that this file does not follow."""
        return (
            encoder.two_tokens
            and type(encoder.model) is VisionTransformer
            and all(map(_is_plain, encoder.model.blocks))
        )

    def __call__(self, images: Tensor) -> Tensor:
        x = self.model.norm_pre(self.model._pos_embed(self.model.patch_embed(images))) @ self.rotation
        for block in self.blocks:
            x = block(x)
        return self.encoder.pool(self.model.norm(x @ self.rotation.T))


class _Block:
    def __init__(self, block: Any, rotation: Tensor, linear: type[Linear]) -> None:
        def reader(norm: nn.LayerNorm, layer: nn.Linear) -> Linear:
            return linear((layer.weight * norm.weight) @ rotation, layer(norm.bias))

        def writer(layer: nn.Linear, scale: nn.Module) -> Linear:
            turn = scale(torch.ones_like(layer.bias))[:, None] * rotation
            return linear(turn.T @ layer.weight, layer.bias @ turn)

        self.heads, self.eps = block.attn.num_heads, block.norm1.eps
        self.qkv, self.project = reader(block.norm1, block.attn.qkv), writer(block.attn.proj, block.ls1)
        self.expand, self.contract = reader(block.norm2, block.mlp.fc1), writer(block.mlp.fc2, block.ls2)

    def __call__(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv.of_standardised(x, self.eps).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = self.project.add_to(x, F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        hidden = torch.ops.aten.gelu_(self.expand.of_standardised(x, self.eps))
        return self.contract.add_to(x, hidden, after_gelu=True)


def _is_plain(block: Any) -> bool:
    if type(block) is not Block or type(block.attn) is not Attention or type(block.mlp) is not Mlp:
        return False
    attention, mlp = block.attn, block.mlp
    extras = [getattr(attention, name, None) for name in ("q_norm", "k_norm", "norm", "gate")] + [mlp.norm]
    return (
        all(extra is None or isinstance(extra, nn.Identity) for extra in extras)
        and all(type(norm) in _NORMS and norm.bias is not None for norm in (block.norm1, block.norm2))
        and type(block.ls1) in (LayerScale, nn.Identity)
        and type(mlp.act).__name__ == "GELU"
        and getattr(mlp.act, "approximate", "none") == "none"
        and attention.proj.bias is not None
        and mlp.fc2.bias is not None
    )


def _rotation(width: int) -> Tensor:
    """A fixed random rotation that leaves the all-ones direction alone, and so commutes with layer norm."""
    generator = torch.Generator().manual_seed(0)
    frames = torch.randn(2, width, width, generator=generator)
    frames[:, :, 0] = 1
    frames, triangles = torch.linalg.qr(frames)
    first, second = frames * triangles.diagonal(dim1=1, dim2=2).sign()[:, None]
    return first @ second.T

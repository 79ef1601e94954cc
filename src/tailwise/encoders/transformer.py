"""The plain vision transformer, with timm's names for its weights.

Importing timm takes longer than importing torch, so a saved model that is one of these runs without it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Shape(NamedTuple):
    width: int
    depth: int
    heads: int
    hidden: int
    patch: int
    positions: int  # one for each patch, or for each token
    registers: int = 0
    eps: float = 1e-6
    layer_scale: bool = True
    pre_norm: bool = False


class Transformer(nn.Module):
    """Normalised NCHW images -> tokens. Its matrices start at zero, to be loaded."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.num_prefix_tokens, width = shape, 1 + shape.registers, shape.width
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.reg_token = nn.Parameter(torch.zeros(1, shape.registers, width)) if shape.registers else None
        self.pos_embed = nn.Parameter(torch.zeros(1, shape.positions, width))
        patches = nn.Conv2d(3, width, shape.patch, shape.patch, bias=not shape.pre_norm)
        self.patch_embed = nn.ModuleDict({"proj": patches})
        self.norm_pre = nn.LayerNorm(width, shape.eps) if shape.pre_norm else nn.Identity()
        self.blocks = nn.Sequential(*(Block(shape) for _ in range(shape.depth)))
        self.norm = nn.LayerNorm(width, shape.eps)

    def embed(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).flatten(2).transpose(1, 2)
        prefix = [t.expand(patches.shape[0], -1, -1) for t in (self.cls_token, self.reg_token) if t is not None]
        if patches.shape[1] == self.shape.positions:
            return self.norm_pre(torch.cat([*prefix, patches + self.pos_embed], 1))
        return self.norm_pre(torch.cat([*prefix, patches], 1) + self.pos_embed)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, width = shape.heads, shape.width
        self.norm1 = nn.LayerNorm(width, shape.eps)
        self.attn = nn.ModuleDict({"qkv": _Unset(width, 3 * width), "proj": _Unset(width, width)})
        self.ls1 = _Scale(width) if shape.layer_scale else nn.Identity()
        self.norm2 = nn.LayerNorm(width, shape.eps)
        self.mlp = nn.ModuleDict({"fc1": _Unset(width, shape.hidden), "fc2": _Unset(shape.hidden, width)})
        self.ls2 = _Scale(width) if shape.layer_scale else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.ls1(self.attn["proj"](attend(self.attn["qkv"](self.norm1(x)), self.heads)))
        return x + self.ls2(self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(x)))))


def attend(qkv: Tensor, heads: int) -> Tensor:
    q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


class _Unset(nn.Linear):
    def reset_parameters(self) -> None:
        """Drawing random numbers would take longer than loading the weights."""
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class _Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma

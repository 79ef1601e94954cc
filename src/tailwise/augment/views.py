"""FixMatch's weak and strong views, as pure functions of uint8 images and uniform random numbers."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from tailwise.augment import geometry, tone
from tailwise.core.settings import setting

OPERATIONS = ("identity", *tone.LOOKUPS, *tone.BLENDS, *geometry.OPERATIONS)
COLOUR_KEEPING = ("identity", "sharpness", *geometry.OPERATIONS)
MAX_LEVEL = 9


@dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    flip: bool = True
    turn: bool = False  # the images have no up, so views are rotated by any right angle
    colour: bool = True  # off: strong views keep every pixel's colour and brightness
    cutout: bool = True
    shift: float = setting(0.125, 0, 0.5)  # the weak view's largest shift, as a share of the side
    padding: Literal["reflect", "zeros"] = "reflect"  # what a shift brings in
    operations: int = setting(2, 0, 8)  # drawn for each strong view
    chance: float = setting(0.5, 0, 1)  # that a drawn operation is applied
    spared: float = setting(0.0, 0, 1)  # share of the strong views that stay weak


class Augmenter(nn.Module):
    """Every image passes through one warp, one look-up and one blend; all but its drawn operation are identities."""

    def __init__(self, side: int, config: AugmentConfig) -> None:
        super().__init__()
        self.config = config
        self.padding = min(int(side * config.shift), side - 1)
        self.noise_width = 5 + 4 * config.operations + config.turn
        levels = range(-MAX_LEVEL, MAX_LEVEL + 1)
        affines = [[geometry.affine_coefficients(name, level, side) for level in levels] for name in OPERATIONS]
        lookups = [[tone.fixed_lookup(name, abs(level)) for level in levels] for name in OPERATIONS]
        factors = [[tone.blend_factor(name, abs(level)) for level in levels] for name in OPERATIONS]
        allowed = OPERATIONS if config.colour else COLOUR_KEEPING
        self.affines = nn.Buffer(torch.tensor(affines, dtype=torch.int32))
        self.lookups = nn.Buffer(torch.tensor(lookups, dtype=torch.uint8))
        self.factors = nn.Buffer(torch.tensor(factors))
        self.stretches = nn.Buffer(tone.stretch_tables())
        self.allowed = nn.Buffer(torch.tensor([OPERATIONS.index(name) for name in allowed]))

    def weak(self, images: Tensor, noise: Tensor) -> Tensor:
        if self.config.turn:
            images = geometry.quarter_turns(images, _below(noise[:, self.noise_width - 1], 4))
        dx, dy = (_below(noise[:, 1:3], 2 * self.padding + 1) - self.padding).unbind(1)
        flip = noise[:, 0] < (0.5 if self.config.flip else 0)
        return geometry.flip_and_shift(images, flip, dx, dy, black=self.config.padding == "zeros")

    def strong(self, images: Tensor, noise: Tensor) -> Tensor:
        images = weak = self.weak(images, noise)
        for first in range(5, 5 + 4 * self.config.operations, 4):
            which, applied, level, sign = noise[:, first : first + 4].unbind(1)
            operation = self.allowed[_below(which, len(self.allowed))] * (applied < self.config.chance)
            images = self.operate(images, operation, (1 + _below(level, MAX_LEVEL)) * torch.where(sign < 0.5, -1, 1))
        if self.config.cutout:
            images = geometry.cutout(images, noise[:, 3:5])
        if self.config.spared:  # the flip took only the first bit of its number
            images = torch.where((2 * noise[:, 0] % 1 < self.config.spared)[:, None, None, None], weak, images)
        return images

    def operate(self, images: Tensor, operation: Tensor, level: Tensor) -> Tensor:
        """Apply each image's own entry of OPERATIONS at its own signed level."""
        drawn = {name: operation == index for index, name in enumerate(OPERATIONS)}
        entry = (operation, level + MAX_LEVEL)
        images = geometry.warp(images, self.affines[entry])
        images = tone.look_up(images, self.lookups[entry], self.stretches, drawn["autocontrast"], drawn["equalize"])
        return tone.blend(images, self.factors[entry], drawn["colour"], drawn["contrast"], drawn["sharpness"])


def _below(uniform: Tensor, limit: int) -> Tensor:
    return (uniform * limit).long().clamp_max(limit - 1)

"""Operations that move pixels. Images are uint8 `[N, side, side, 3]`, and every image has its own parameters."""

import math

import torch
from torch import Tensor

OPERATIONS = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")
CUTOUT_GREY = 127


def _pick(images: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    count, side = images.shape[:2]
    first = torch.arange(count, device=images.device)[:, None, None] * side * side
    return images.reshape(-1, 3).index_select(0, (first + ys * side + xs).flatten()).view_as(images)


def flip_and_shift(images: Tensor, flip: Tensor, dx: Tensor, dy: Tensor, *, black: bool = False) -> Tensor:
    """Mirror where `flip` is set, then crop at an offset from the image, padded with its reflection or with black."""
    last = images.shape[1] - 1
    axis = torch.arange(last + 1, device=images.device)
    xs, ys = (last - (last - (axis + offset[:, None]).abs()).abs() for offset in (dx, dy))
    images = _pick(images, ys[:, :, None], torch.where(flip[:, None], last - xs, xs)[:, None, :])
    if not black:
        return images
    inside_x, inside_y = xs == axis + dx[:, None], ys == axis + dy[:, None]
    return images * (inside_y[:, :, None] & inside_x[:, None, :])[..., None]


def quarter_turns(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate anticlockwise by 0 to 3 right angles."""
    turns = turns[:, None, None, None]
    images = torch.where(turns >= 2, images.flip(1, 2), images)
    return torch.where(turns % 2 == 1, images.rot90(1, (1, 2)), images).contiguous()


def affine_coefficients(operation: str, level: int, side: int) -> list[int]:
    """The output-to-input map for a signed level, in Pillow's 16.16 fixed point so that the same pixels are picked."""
    amount = 0.03 * level
    a, b, c, d, e, f = 1.0, 0.0, 0.0, 0.0, 1.0, 0.0
    match operation:
        case "rotate":
            angle, centre = -math.radians(3 * level), side / 2
            a, b, d, e = math.cos(angle), math.sin(angle), -math.sin(angle), math.cos(angle)
            c, f = centre * (1 - a - b), centre * (1 - d - e)
        case "shear_x":
            b = amount
        case "shear_y":
            d = amount
        case "translate_x":
            c = int(amount * side)
        case "translate_y":
            f = int(amount * side)
    return [math.floor(value * 65536 + 0.5) for value in (a, b, c + (a + b) / 2, d, e, f + (d + e) / 2)]


def warp(images: Tensor, coefficients: Tensor) -> Tensor:
    """Nearest-pixel affine maps, filled with black."""
    side = images.shape[1]
    axis = torch.arange(side, device=images.device, dtype=torch.int32)
    a, b, c, d, e, f = coefficients[:, :, None, None].unbind(1)
    xs, ys = (a * axis + b * axis[:, None] + c) >> 16, (d * axis + e * axis[:, None] + f) >> 16
    inside = (xs >= 0) & (xs < side) & (ys >= 0) & (ys < side)
    return _pick(images, ys.clamp(0, side - 1), xs.clamp(0, side - 1)) * inside[..., None]


def cutout(images: Tensor, centres: Tensor) -> Tensor:
    """A grey square of half the side at `[N, 2]` centres in [0, 1): pushed in at the top and left, else clipped."""
    side = images.shape[1]
    offsets = torch.arange(side, device=images.device) - (centres * side - side / 4).clamp_min(0).long()[..., None]
    in_x, in_y = ((offsets >= 0) & (offsets < side // 2)).unbind(1)
    return images.masked_fill((in_y[:, :, None] & in_x[:, None, :])[..., None], CUTOUT_GREY)

"""Operations that change pixel values, with Pillow's arithmetic. Images are uint8 `[N, side, side, 3]`."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

LOOKUPS = ("autocontrast", "equalize", "posterize", "solarize")
BLENDS = ("brightness", "colour", "contrast", "sharpness")


def fixed_lookup(operation: str, level: int) -> list[int]:
    """The table of an operation that does not depend on the image; the identity for the others."""
    if operation == "posterize":
        dropped = 4 - 4 * level // 10
        return [value >> dropped << dropped for value in range(256)]
    threshold = 256 - 256 * level // 10 if operation == "solarize" else 256
    return [value if value < threshold else 255 - value for value in range(256)]


def blend_factor(operation: str, level: int) -> float:
    return 0.05 + 0.09 * level if operation in BLENDS else 1.0


@cache
def stretch_tables() -> Tensor:
    """Autocontrast for every darkest and brightest value. Pillow works in float64, which not every device has."""
    values = np.arange(256)
    tables = np.tile(values.astype(np.uint8), (256, 256, 1))
    for low in range(255):
        scale = 255.0 / (values[low + 1 :, None] - low)
        tables[low, low + 1 :] = (values * scale - low * scale).clip(0, 255)
    return torch.from_numpy(tables)


def look_up(images: Tensor, fixed: Tensor, stretches: Tensor, autocontrast: Tensor, equalize: Tensor) -> Tensor:
    """Map each channel through its image's `fixed` table, or the one computed where a flag is set."""
    count, device = len(images), images.device
    bins = (images + torch.arange(count * 3, device=device, dtype=torch.int32).view(count, 1, 1, 3) * 256).flatten()
    counts = bins.new_zeros(count * 3 * 256).index_add_(0, bins, torch.ones_like(bins)).view(count, 3, 256)
    values = torch.arange(256, device=device)
    low, high = torch.where(counts > 0, values, 255).amin(-1), torch.where(counts > 0, values, 0).amax(-1)

    darker = counts.cumsum(-1) - counts
    step = darker.gather(-1, high[..., None]) // 255
    equalized = torch.where(step > 0, ((darker + step // 2) // step.clamp_min(1)).clamp_max(255), values)

    tables = torch.where(autocontrast[:, None, None], stretches[low, high], fixed[:, None])
    tables = torch.where(equalize[:, None, None], equalized.to(torch.uint8), tables)
    return tables.flatten().index_select(0, bins).view_as(images)


def _smooth(images: Tensor) -> Tensor:
    """Pillow's SMOOTH filter, which leaves the border as it is."""
    rows = images[:, :-2] + images[:, 1:-1] + images[:, 2:]
    total = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:] + 4 * images[:, 1:-1, 1:-1]
    smooth = images.clone()
    smooth[:, 1:-1, 1:-1] = (total / 13).round()
    return smooth


def blend(images: Tensor, factor: Tensor, colour: Tensor, contrast: Tensor, sharpness: Tensor) -> Tensor:
    """Fade each image towards its grey, its mean or its blur, as flagged, and otherwise towards black."""
    pixels = images.float()
    factor, colour, contrast, sharpness = (
        value[:, None, None, None] for value in (factor, colour, contrast, sharpness)
    )
    red, green, blue = pixels.split(1, -1)
    grey = ((red * 19595 + green * 38470 + blue * 7471 + 32768) / 65536).floor()
    mean = (grey.mean((1, 2), keepdim=True) + 0.5).floor()
    faded = colour * grey + contrast * mean + sharpness * _smooth(pixels)
    return (faded + factor * (pixels - faded)).to(torch.uint8)

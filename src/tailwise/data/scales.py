"""Which deep values become black and white."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tailwise.data.limits import UnreadableImage

WHITES = (1, 255, 4095, 65535)  # the usual full scales
_SLACK = 1 / 16  # resampling and calibration overshoot a full scale by a little
_REACH = 2  # values more than this many spans beyond the bulk are outliers
_NO_DATA = (-9999, -32768)  # what maps and scanners write for "not measured", often without saying so
_LARGEST_VALUE = 1e30  # the same for floats: the type's extremes, and netCDF's 9.97e36
_MEASURED_PIXELS = 2**22  # a larger image is measured on a grid, which bounds time and memory


class Extent(NamedTuple):
    """The range of one image, without hot, dead and no-data pixels."""

    low: float
    high: float
    twin_white: int | None  # the full scale, if the values are an 8-bit picture's


def measure(values: np.ndarray, no_data: float | None = None) -> Extent:
    """Of [height, width, channels] numbers."""
    stride = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _MEASURED_PIXELS))
    grid = values[::stride, ::stride].astype(np.float64)
    blank = np.isin(grid, _NO_DATA if no_data is None else (*_NO_DATA, no_data))
    grid[blank | (np.abs(grid) > _LARGEST_VALUE)] = np.nan
    known = grid[~np.isnan(grid)]
    if not known.size:
        raise UnreadableImage("no pixel holds a measured value")
    # The bulk is what a whole 2 x 2 block reaches. A percentile would also cut off small bright spots.
    corners = (grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:])
    floors = np.minimum(np.minimum(*corners[:2]), np.minimum(*corners[2:]))
    ceilings = np.maximum(np.maximum(*corners[:2]), np.maximum(*corners[2:]))
    if np.count_nonzero(~np.isnan(floors)) > 1:
        known = _without_outliers(known, *sorted([np.nanmin(ceilings), np.nanmax(floors)]))
    return Extent(float(known.min()), float(known.max()), _twin_white(known))


def choose_scale(extents: Sequence[Extent], least_share: float) -> tuple[float, float]:
    """Black and white for these images: a usual full scale if they fill `least_share` of it, or else round limits."""
    lows, highs = np.array([(extent.low, extent.high) for extent in extents]).T
    bulk = np.quantile(lows, 0.1, method="lower"), np.quantile(highs, 0.9, method="nearest")
    limits = _without_outliers(np.concatenate([lows, highs]), *bulk)
    low, high = float(limits.min()), float(limits.max())
    ((twin_white, _),) = Counter(extent.twin_white for extent in extents).most_common(1)
    if twin_white and low >= 0 and high <= twin_white:
        return 0.0, float(twin_white)
    white = next((white for white in WHITES if low / white >= -_SLACK and high / white <= 1 + _SLACK), None)
    if white and (low == high or high - low >= least_share * white):
        return 0.0, float(white)
    if low == high:
        return low - abs(low), high + abs(high)
    step = 2.0 ** (math.ceil(math.log2(high - low)) - 1)  # coarse, so that a few more images change nothing
    return math.floor(low / step) * step, math.ceil(high / step) * step


def apply_scale(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """256 equal steps, which give back v from both v * 256 and v * 257. NaN is black."""
    gain = 256 / (white - black)
    return _in_strips(values, lambda strip: np.nan_to_num((strip.clip(black, white) - black) * gain).clip(max=255))


def scale_per_image(values: np.ndarray) -> np.ndarray:
    """The rule that `PER_IMAGE` describes."""
    is_float = values.dtype.kind == "f"
    known = values[np.isfinite(values)] if is_float else values
    if not known.size:
        raise UnreadableImage("no pixel is a finite number")
    low, high = float(known.min()), float(known.max())
    if low < 0 or high > 65535:
        darkest, span = (0.0, 1.0) if high > low else (0.5, 0.0)
    else:
        white = next(level for level in WHITES[0 if is_float else 1 :] if high <= level)
        darkest, span = low / white, (high - low) / white
        if 0 < span < 0.5:
            darkest, span = darkest * 0.5 / (1 - span), 0.5
    gain = 255 * span / ((high - low) or 1)
    return _in_strips(
        values, lambda strip: np.rint((np.nan_to_num(strip, nan=low).clip(low, high) - low) * gain + 255 * darkest)
    )


def _without_outliers(values: np.ndarray, low: float, high: float) -> np.ndarray:
    reach = _REACH * (high - low)
    return values[(low - reach <= values) & (values <= high + reach)]


def _twin_white(values: np.ndarray) -> int | None:
    if values.min() < 0 or values.max() == 0:
        return None
    levels = np.unique(values[:: values.size // 10_000 + 1])  # plenty to rule out chance
    for step, white in ((1 / 255, 1), (1, 255), (256, 65535), (257, 65535)):
        if values.max() <= white and np.allclose(levels / step, np.rint(levels / step), rtol=1e-6, atol=0):
            return white
    return None


def _in_strips(values: np.ndarray, shade: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """So that a huge image needs no float copy."""
    result = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 256):
        result[top : top + 256] = shade(values[top : top + 256].astype(np.float64))
    return result

"""Turning any kind of picture into upright 8-bit grey or RGB."""

import warnings

import numpy as np
from PIL import ExifTags, Image

from tailwise.data.limits import UnreadableImage

DECODING_VERSION = 1  # raise it when the same file would give other pixels: caches and saved models record it
SCALING_RULE = (
    "Values deeper than 8 bits are divided by the first of 1 (floats only), 255, 4095 and 65535 that holds the image's "
    "largest value. An image that then spans less than half of the grey scale is stretched to half, darker images "
    "staying darker. An image with values below 0 or above 65535 is stretched from its minimum to its maximum."
)
_LEAST_SPAN = 0.5
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Cameras often write faulty metadata around sound pixels.
warnings.filterwarnings("ignore", message=".*(EXIF|Metadata Warning|Truncated File Read)", module=r"PIL\.")


def to_eight_bits(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it, in mode L or RGB."""
    image.load()
    turn = _turn(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(scale_to_bytes(np.asarray(image)))
    elif image.has_transparency_data:
        image = _flatten(image.convert("RGBA"))
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return image if turn is None else image.transpose(turn)


def from_array(array: np.ndarray) -> Image.Image:
    """An image from [height, width] or [height, width, 1 to 4 channels] numbers."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if (
        array.dtype.kind not in "buif"
        or not array.size
        or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))
    ):
        raise UnreadableImage(f"an array of {array.dtype} shaped {array.shape} is not height x width x channels")
    if array.dtype.kind == "b" or array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.ndim == 3 and array.shape[2] in (2, 4):  # opacity has a scale of its own
        opacity = array[..., -1].astype(np.float32) * (255 / (float(array[..., -1].max()) or 1))
        return Image.fromarray(np.dstack([scale_to_bytes(array[..., :-1]), opacity.round().astype(np.uint8)]))
    return Image.fromarray(scale_to_bytes(array))


def scale_to_bytes(values: np.ndarray) -> np.ndarray:
    """Apply SCALING_RULE. Dividing keeps brightness comparable between images; stretching keeps faint detail."""
    is_float = values.dtype.kind == "f"
    known = values[np.isfinite(values)] if is_float and not np.isfinite(values).all() else values
    if not known.size:
        raise UnreadableImage("no pixel is a finite number")
    low, high = float(known.min()), float(known.max())
    if low < 0 or high > 65535:
        darkest, span = (0.0, 1.0) if high > low else (0.5, 0.0)
    else:
        white = next(level for level in (1 if is_float else 255, 255, 4095, 65535) if high <= level)
        darkest, span = low / white, (high - low) / white
        if 0 < span < _LEAST_SPAN:
            darkest, span = darkest * (1 - _LEAST_SPAN) / (1 - span), _LEAST_SPAN
    gain = 255 * span / ((high - low) or 1)
    result = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 256):  # in strips, so that a huge image needs no float copy
        strip = np.nan_to_num(values[top : top + 256].astype(np.float64), nan=low, neginf=low, posinf=high)
        result[top : top + 256] = np.rint((strip - low) * gain + 255 * darkest)
    return result


def _turn(image: Image.Image) -> Image.Transpose | None:
    # Not ImageOps.exif_transpose: it also rewrites the metadata, which fails on some cameras' files.
    if not image.info:
        return None
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError):  # unreadable metadata
        return None


def _flatten(image: Image.Image) -> Image.Image:
    """Lay the picture on white, or on black if it would vanish on white."""
    opacity = image.getchannel("A")
    if opacity.getextrema() in ((0, 0), (255, 255)):  # some programs leave an unused channel at zero
        return image.convert("RGB")
    for colour in ("white", "black"):
        canvas = Image.new("RGB", image.size, colour)
        canvas.paste(image, mask=opacity)
        if min(canvas.getchannel(band).getextrema()[0] for band in "RGB") < 240:  # type: ignore[operator]
            break
    return canvas

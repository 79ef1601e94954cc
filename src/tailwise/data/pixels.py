"""Turning any kind of picture into upright 8-bit grey or RGB."""

import warnings

import numpy as np
from PIL import ExifTags, Image

from tailwise.data.decoding import EMPTY, FIRST_THREE, Decoding
from tailwise.data.raster import EIGHT_BITS, Raster, Samples, channel_numbers, looks_like_opacity, take_channels
from tailwise.data.scales import apply_scale, choose_scale, measure, scale_per_image

DECODING_VERSION = 2  # raise it when the same file would give other pixels: caches and saved models record it
_LEAST_SHARE_ALONE = 1 / 16  # one image may just be dark, so it is stretched only if under 16 grey levels would be left
_MOSTLY = 0.5  # of the pixels; hot ones and bright spots are far fewer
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


def to_eight_bits(image: Image.Image | Raster, decoding: Decoding = EMPTY) -> Image.Image:
    """The picture as a viewer shows it, in mode L or RGB."""
    if isinstance(image, Raster):
        return upright(_render(image, decoding), image.orientation())
    orientation = orientation_of(image)
    if image.format == "TIFF" and image.mode == "RGBA" and not decoding.per_image:
        band = image.getchannel("A")
        is_see_through = band.getextrema() != (255, 255) and looks_like_opacity(np.asarray(band))
        image = _flatten(image) if is_see_through else image.convert("RGB")
    elif image.has_transparency_data:
        image = _flatten(image.convert("RGBA"))
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if decoding.channels not in ((), FIRST_THREE):
        numbers = channel_numbers(len(image.getbands()), decoding, is_colour=True)
        image = _as_image(take_channels(np.asarray(image), numbers))
    return upright(image, orientation)


def orientation_of(image: Image.Image) -> int:
    # Not ImageOps.exif_transpose: it also rewrites the metadata, which fails on some cameras' files.
    image.load()
    if not image.info:
        return 1
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError):  # unreadable metadata
        return 1


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _render(raster: Raster, decoding: Decoding) -> Image.Image:
    samples = raster.samples(decoding)
    levels = _grey_levels(raster, samples, decoding)
    image = _as_image(255 - levels if raster.is_inverted else levels)
    if samples.opacity is None:
        return image
    opacity = samples.opacity
    if opacity.dtype != np.uint8:  # it has a scale of its own
        opacity = (opacity.astype(np.float32) * (255 / (float(opacity.max()) or 1))).round().astype(np.uint8)
    image = image.convert("RGBA")
    image.putalpha(Image.fromarray(opacity))
    return _flatten(image)


def _grey_levels(raster: Raster, samples: Samples, decoding: Decoding) -> np.ndarray:
    values = samples.values
    if raster.kind == EIGHT_BITS:
        return values * np.uint8(255) if values.dtype == bool else values
    if decoding.per_image:
        return scale_per_image(values)
    scales = {kind: (black, white) for kind, black, white in decoding.scales}
    planes = raster.by_channel(samples)
    # An array does not say that it is a stack, so it counts as one if the model knows nothing else of its type.
    if all(kind in scales for kind, _ in planes) and (raster.is_stack(samples) or raster.kind not in scales):
        return np.dstack([_scaled(plane, scales[kind], raster.no_data) for kind, plane in planes])
    return _scaled(values, scales.get(raster.kind), raster.no_data)


def _scaled(values: np.ndarray, scale: tuple[float, float] | None, no_data: float | None) -> np.ndarray:
    """By the image's own values where the model has no scale for it, or one that would leave it blank."""
    if scale:
        black, white = scale
        sample = values[:: len(values) // 64 + 1, :: values.shape[1] // 64 + 1]
        if np.mean(sample > white + (white - black)) > _MOSTLY:  # as from a camera with more bits
            scale = None
    return apply_scale(values, *(scale or choose_scale([measure(values, no_data)], _LEAST_SHARE_ALONE)))


def _as_image(levels: np.ndarray) -> Image.Image:
    """One channel is grey, and two are red and green."""
    if levels.shape[2] == 2:
        levels = np.dstack([levels, np.zeros_like(levels[..., 0])])
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)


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

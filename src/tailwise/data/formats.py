"""Opening image files by their content, whatever their names say."""

import functools
import io
import logging
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tailwise.data.decoding import EMPTY, Decoding
from tailwise.data.limits import MAX_PIXELS, UnreadableImage, limit_pixels
from tailwise.data.pixels import orientation_of
from tailwise.data.raster import Raster, kind_of, take_channels
from tailwise.data.scientific import needs_tifffile, open_dicom, open_tiff

IMAGE_SUFFIXES = frozenset(
    "jpg jpeg jpe jfif mpo png apng webp tif tiff bmp dib gif ppm pgm pbm pnm pfm jp2 j2k avif tga pcx "  # noqa: SIM905
    "heic heif hif dcm dicom ima".split()
)
# A fixed list keeps out the formats for which Pillow runs another program, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "DIB", "PCX", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", *_TIFF_SIGNATURES)
# With no preamble, a file starts with a low tag of group 2 or 8, then its type or a short length.
_BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|[\x02-\x40]\0\0\0)")
_CODESTREAM = b"\xff\x4f\xff\x51"  # starts JPEG 2000's pixels
_PNG_DEPTH, _CODESTREAM_DEPTH = 24, 42  # where the bits per sample are
_PNG_GREY_AND_OPACITY = 4  # the colour type, which follows the depth; Pillow calls it RGBA
HEADER_BYTES = 132

# Such an image gets an error row, which says it better.
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)
logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng remarks on every interlaced file


def looks_like_image(header: bytes) -> bool:
    """For files without a telling name, as scanners and downloads leave them."""
    return header.startswith(_SIGNATURES) or header[8:12] in (b"WEBP", *_HEIC_BRANDS) or is_dicom(header)


def is_dicom(header: bytes) -> bool:
    return header[128:132] == b"DICM" or bool(_BARE_DICOM.match(header))


def may_be_raster(header: bytes) -> bool:
    """False for the everyday formats, which need no closer look."""
    if header.startswith(b"\x89PNG"):
        return header[_PNG_DEPTH] == 16
    return not header.startswith((b"\xff\xd8\xff", b"GIF8", b"BM", b"RIFF"))


def open_image(data: bytes, decoding: Decoding = EMPTY) -> Image.Image | Raster:
    """Read the header and check the size. The pixels are decoded when they are asked for."""
    if data.startswith(b"\x93NUMPY"):
        return _open_array(np.load(io.BytesIO(data), allow_pickle=False), decoding)
    if is_dicom(data):
        return open_dicom(data, decoding)
    formats = _pillow_formats()
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS and b"avif" not in data[:40]:
        formats = _heic_formats()
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except Image.DecompressionBombError:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        if data.startswith(_TIFF_SIGNATURES):
            return open_tiff(data, decoding)
        raise UnreadableImage("not an image, or its header is damaged") from None
    limit_pixels(*image.size)
    if image.format == "TIFF" and needs_tifffile(image, decoding):
        return open_tiff(data, decoding)
    if is_deep_grey(image):
        dtype = deep_grey_type(image)
        return _raster(image, kind_of(dtype), 1, lambda: np.asarray(image, dtype))
    return _open_deep_colour(image, data, decoding) or image


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def deep_grey_type(image: Any) -> np.dtype:
    """The type in the file. Pillow widens some to 32 bits."""
    if image.mode == "F":
        return np.dtype(np.float32)
    if image.mode != "I" or image.format == "PPM":
        return np.dtype(np.uint16)
    is_short = image.format == "TIFF" and image.tag_v2[ExifTags.Base.BitsPerSample] == (16,)
    return np.dtype(np.int16 if is_short else np.int32)


def _open_deep_colour(image: Any, data: bytes, decoding: Decoding) -> Raster | None:
    """Pillow keeps only the high byte of 16-bit colour, which turns a 12-bit camera's pictures nearly black."""
    if not _has_sixteen_bits(image, data):
        return None
    channels = 2 if image.format == "PNG" and data[_PNG_DEPTH + 1] == _PNG_GREY_AND_OPACITY else len(image.getbands())
    if decoding.per_image and (image.format != "PNG" or channels == 2):  # such models know these by their high byte
        return None
    return _raster(image, "uint16", channels, lambda: _deep_colour_values(image, data))


def _has_sixteen_bits(image: Any, data: bytes) -> bool:
    """Pillow scales the depths between 8 and 16 bits properly."""
    if image.format == "PNG":
        return data[_PNG_DEPTH] == 16
    if image.format == "JPEG2000":
        return image.mode != "CMYK" and data[data.find(_CODESTREAM) + _CODESTREAM_DEPTH] + 1 == 16
    return image.format == "PPM" and image.mode == "RGB" and image.tile[0].args[-1] == 65535


def _deep_colour_values(image: Any, data: bytes) -> np.ndarray:
    import imagecodecs

    if image.format == "PNG":
        return imagecodecs.png_decode(data)
    if image.format == "JPEG2000":
        return imagecodecs.jpeg2k_decode(data)
    body, count = data[image.tile[0].offset :], image.height * image.width * 3
    values = np.frombuffer(body, ">u2", count) if data.startswith(b"P6") else np.array(body.split()[:count], np.uint16)
    return values.reshape(image.height, image.width, 3)


def _raster(image: Image.Image, kind: str, channels: int, read: Callable[[], np.ndarray]) -> Raster:
    return Raster(
        kind,
        *image.size,
        channels,
        lambda numbers: take_channels(read(), numbers),
        is_colour=channels > 2,
        last_is_opacity="yes" if channels in (2, 4) else "no",
        orientation=lambda: orientation_of(image) if image.format == "PNG" else 1,
    )


def _open_array(array: np.ndarray, decoding: Decoding) -> Image.Image | Raster:
    """[height, width] or [height, width, channels] numbers."""
    channels = array.shape[2] if array.ndim == 3 else 1
    # Unless channels were chosen, many of them are more likely the width of a channels-first array.
    is_shaped = array.ndim in (2, 3) and (channels <= 4 or decoding.channels)
    if array.dtype.kind not in "buif" or not array.size or not is_shaped:
        raise UnreadableImage(f"an array of {array.dtype} shaped {array.shape} is not height x width x channels")
    if array.dtype == np.uint8 and (array.ndim == 2 or channels == 3):
        return Image.fromarray(array)
    return Raster(
        kind_of(array.dtype),
        array.shape[1],
        array.shape[0],
        channels,
        functools.partial(take_channels, array),
        is_colour=channels in (3, 4),
        last_is_opacity="maybe" if channels in (2, 4) else "no",
    )


@functools.cache
def _pillow_formats() -> tuple[str, ...]:
    Image.init()
    if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit is below a 100-megapixel photo; ours is checked on each image
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _heic_formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ImportError:
        raise UnreadableImage("HEIC needs another package: pip install pillow-heif") from None
    if "HEIF" not in Image.OPEN:
        pillow_heif.register_heif_opener()
    return ("HEIF",)

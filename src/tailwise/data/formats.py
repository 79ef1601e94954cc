"""Opening image files by their content, whatever their names say."""

import functools
import io
import warnings
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from tailwise.data.limits import MAX_PIXELS, UnreadableImage, limit_pixels
from tailwise.data.pixels import from_array
from tailwise.data.scientific import open_dicom, open_tiff, pillow_misreads

IMAGE_SUFFIXES = frozenset(
    "jpg jpeg jpe jfif mpo png apng webp tif tiff bmp dib gif ppm pgm pbm pnm pfm jp2 j2k avif tga pcx "  # noqa: SIM905
    "heic heif hif dcm dicom".split()
)
# A fixed list keeps out the formats for which Pillow runs another program, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "DIB", "PCX", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", *_TIFF_SIGNATURES)
HEADER_BYTES = 132

# Such an image gets an error row, which says it better.
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)


def looks_like_image(header: bytes) -> bool:
    """For files without a telling name, as scanners and downloads leave them."""
    return header.startswith(_SIGNATURES) or header[8:12] in (b"WEBP", *_HEIC_BRANDS) or header[128:132] == b"DICM"


def open_image(data: bytes) -> Image.Image:
    """Read the header and check the size. Use `load_image` for the pixels."""
    if data.startswith(b"\x93NUMPY"):
        return from_array(np.load(io.BytesIO(data), allow_pickle=False))
    if data[128:132] == b"DICM":
        return open_dicom(data)
    formats = _pillow_formats()
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS and b"avif" not in data[:40]:
        formats = _heic_formats()
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except Image.DecompressionBombError:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        if data.startswith(_TIFF_SIGNATURES):
            return open_tiff(data)
        raise UnreadableImage("not an image, or its header is damaged") from None
    limit_pixels(*image.size)
    return open_tiff(data) if image.format == "TIFF" and pillow_misreads(image) else image


def load_image(image: Image.Image, data: bytes) -> Image.Image:
    """Decode the pixels. Pillow keeps only the high byte of 16-bit colour, which turns a 12-bit camera's pictures
    nearly black; decoding again in the other byte order yields the low byte."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.format not in ("PNG", "TIFF") or not _raw_mode(tiles[0]).startswith(("RGB;16", "RGBA;16")):
        image.load()
        return image
    again: Any = open_image(data)
    again.tile = [_other_byte_order(tile) for tile in tiles]
    deep = from_array(np.asarray(image).astype(np.uint16) << 8 | np.asarray(again))
    if image.format == "PNG" and "exif" in image.info:  # a TIFF is turned as it loads
        deep.info["exif"] = image.info["exif"]
    return deep


def _raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def _other_byte_order(tile: Any) -> Any:
    mode = _raw_mode(tile)
    swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")  # N, for native, is little-endian wherever torch runs
    return tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))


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
        raise UnreadableImage("HEIC needs an extra: pip install 'tailwise[heic]'") from None
    if "HEIF" not in Image.OPEN:
        pillow_heif.register_heif_opener()
    return ("HEIF",)

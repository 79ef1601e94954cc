"""Formats that need an optional reader: DICOM, and the kinds of TIFF that Pillow refuses or misreads."""

import io
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from tailwise.data.limits import UnreadableImage, limit_pixels
from tailwise.data.pixels import from_array

_WHITE_IS_ZERO, _RGB = 0, 2  # TIFF's photometric interpretations


def pillow_misreads(image: Any) -> bool:
    """TIFF layouts that Pillow opens and then gets wrong, found by comparing it with tifffile."""
    tags, tag = image.tag_v2, ExifTags.Base
    bits, is_unsigned = tags.get(tag.BitsPerSample, (1,))[0], tags.get(tag.SampleFormat, (1,))[0] == 1
    return bool(bits > 8) and (
        tags.get(tag.PhotometricInterpretation) == _WHITE_IS_ZERO
        or (tags.get(tag.PlanarConfiguration) == 2 and tags.get(tag.SamplesPerPixel, 1) > 1)
        or (is_unsigned and bits == 32)
        or (not is_unsigned and tags.prefix == b"MM" and tags.get(tag.Compression, 1) != 1)
    )


def open_tiff(data: bytes) -> Image.Image:
    """The first page."""
    try:
        import tifffile
    except ImportError:
        raise UnreadableImage("a TIFF that is damaged, or needs an extra: pip install 'tailwise[tiff]'") from None
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not len(file.pages):
            raise UnreadableImage("a TIFF that is cut short")
        page = file.pages.first
        limit_pixels(page.imagewidth, page.imagelength * page.imagedepth)
        colours = 3 if page.photometric == _RGB else 1
        has_opacity = page.extrasamples in ((1,), (2,))
        if page.photometric > _RGB or page.samplesperpixel not in (colours + has_opacity, 3):
            raise UnreadableImage(f"a TIFF whose {page.samplesperpixel} channels are not grey or RGB")
        values = page.asarray()
        image = from_array(np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
        image.info["exif"] = image.getexif().tobytes()
        return _inverted(image) if page.photometric == _WHITE_IS_ZERO else image


def open_dicom(data: bytes) -> Image.Image:
    """The first frame, through the window that the file recommends, if it has one."""
    try:
        import pydicom
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.pixels.utils import pixel_array
    except ImportError:
        raise UnreadableImage("DICOM needs an extra: pip install 'tailwise[dicom]'") from None
    header = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True)
    if "Rows" not in header:
        raise UnreadableImage("a DICOM file that holds no picture")
    limit_pixels(header.Columns, header.Rows)
    values = pixel_array(io.BytesIO(data), index=0)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return from_array(apply_color_lut(values, header))
    if values.ndim == 2 and header.get("WindowCenter") is not None and header.get("WindowWidth"):
        centre, width = (float(np.ravel(header[name].value)[0]) for name in ("WindowCenter", "WindowWidth"))
        shade = (apply_modality_lut(values, header) - (centre - 0.5)) / max(width - 1, 1e-6) + 0.5
        values = np.rint(255 * shade.clip(0, 1)).astype(np.uint8)  # DICOM PS3.3, C.11.2.1.2
    image = from_array(values)
    return _inverted(image) if header.PhotometricInterpretation == "MONOCHROME1" else image


def _inverted(image: Image.Image) -> Image.Image:
    return image.point(lambda value: 255 - value)

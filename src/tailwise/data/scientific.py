"""DICOM, and the kinds of TIFF that Pillow refuses or misreads."""

import functools
import io
import logging
import math
from typing import Any, Literal

import numpy as np
from PIL import ExifTags

from tailwise.data.decoding import Decoding
from tailwise.data.limits import UnreadableImage, limit_pixels
from tailwise.data.raster import EIGHT_BITS, Raster, kind_of, take_channels

_WHITE_IS_ZERO, _RGB = 0, 2  # TIFF's photometric interpretations
_PREMULTIPLIED, _OPACITY = (1,), (2,)  # its extra samples

logging.getLogger("tifffile").setLevel(logging.ERROR)  # its remarks on metadata name no file, and come for every one


def needs_tifffile(image: Any, decoding: Decoding) -> bool:
    """Pillow is right about plain 8-bit TIFFs, and the only one to convert palettes, CMYK and YCbCr."""
    tags, tag = image.tag_v2, ExifTags.Base
    photometric = tags.get(tag.PhotometricInterpretation, _WHITE_IS_ZERO)
    bits = tags.get(tag.BitsPerSample, (1,))[0]
    if photometric > _RGB or bits < 8 or (bits == 8 and decoding.per_image):
        return False
    is_signed = tags.get(tag.SampleFormat, (1,))[0] == 2
    has_bands = tags.get(tag.SamplesPerPixel, 1) > (3 if photometric == _RGB else 1)
    if tags.get(tag.ExtraSamples) == _PREMULTIPLIED or (image.mode == "RGBA" and not decoding.channels):
        has_bands = False  # Pillow keeps the one band there is, and is quicker
    description = str(tags.get(tag.ImageDescription, ""))
    may_be_stack = "channels=" in description or (description and image.is_animated)
    return bool(bits > 8 or is_signed or may_be_stack or has_bands)


def open_tiff(data: bytes, decoding: Decoding) -> Raster:
    """Every channel of the first time point and depth."""
    import tifffile

    file = tifffile.TiffFile(io.BytesIO(data), _multifile=False)  # OME metadata can name other files
    if not len(file.pages):
        raise UnreadableImage("a TIFF that is cut short")
    first: Any = file.pages.first
    per_page = first.samplesperpixel
    limit_pixels(first.imagewidth, first.imagelength * first.imagedepth * math.ceil(per_page / 4))
    if first.photometric > _RGB or first.dtype is None or first.dtype.kind not in "buif" or first.imagedepth > 1:
        raise UnreadableImage("a TIFF that is damaged, or whose values are not grey, RGB or measured channels")
    pages = [] if decoding.per_image else _channel_pages(file.series[0])

    @functools.cache
    def read_page(index: int) -> np.ndarray:
        if not pages:
            values = first.asarray()
        elif file.series[0].is_truncated:  # only the first page has a header
            values = file.asarray().reshape(-1, *first.shape)[pages[index]]
        else:
            values = file.asarray(key=pages[index], series=0)
        return np.moveaxis(values, 0, -1) if first.axes.startswith("S") else np.atleast_3d(values)

    def read(numbers: tuple[int, ...]) -> np.ndarray:
        if not pages:
            return take_channels(read_page(0), numbers)
        places = [divmod(number - 1, per_page) for number in numbers]
        return np.dstack([read_page(page)[..., sample] for page, sample in places])

    is_colour = first.photometric == _RGB and not pages
    opacity: Literal["no", "maybe", "yes"] = "no"
    if not pages and per_page == (4 if is_colour else 2) and first.extrasamples in (_PREMULTIPLIED, _OPACITY):
        opacity = "maybe" if first.extrasamples == _OPACITY else "yes"
    return Raster(
        kind_of(first.dtype),
        first.imagewidth,
        first.imagelength,
        per_page * (len(pages) or 1),
        read,
        is_colour=is_colour,
        last_is_opacity=opacity,
        orientation=lambda: int(first.tags.valueof(ExifTags.Base.Orientation, 1)),
        is_inverted=first.photometric == _WHITE_IS_ZERO,
        no_data=float(first.nodata) if "GDAL_NODATA" in first.tags else None,
    )


def _channel_pages(series: Any) -> list[int]:
    """Where the channels are among the pages of a series; nothing if its pages are not channels."""
    axes = series.axes[: -len(series.keyframe.axes)]
    if "C" not in axes:
        return []
    axis = axes.index("C")
    stride = math.prod(series.shape[axis + 1 : len(axes)])
    pages = [channel * stride for channel in range(series.shape[axis])]
    is_whole = series.is_truncated or all(series[page] is not None for page in pages)  # or the rest is in other files
    return pages if is_whole and len(pages) > 1 else []


def open_dicom(data: bytes, decoding: Decoding) -> Raster:
    """The first frame in the modality's units, or through the window or look-up table that the file recommends."""
    try:
        import pydicom
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.pixels.utils import pixel_array
    except ImportError:
        raise UnreadableImage("DICOM needs another package: pip install pydicom") from None
    header = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise UnreadableImage("a DICOM file that holds no picture")
    limit_pixels(header.Columns, header.Rows)
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            if header.get(groups) and header[groups][0].get(name):
                header.update(header[groups][0][name][0])
    is_palette = header.PhotometricInterpretation == "PALETTE COLOR"
    is_colour = is_palette or header.SamplesPerPixel > 1
    has_view = not is_colour and (_has_window(header) or header.get("VOILUTSequence"))
    bits = header.RedPaletteColorLookupTableDescriptor[2] if is_palette else header.BitsAllocated
    is_deep = bits > 8 or header.get("PixelRepresentation") == 1

    def read(numbers: tuple[int, ...]) -> np.ndarray:
        values = pixel_array(_dicom_source(data, header), index=0)
        if is_palette:
            values = apply_color_lut(values, header)
        elif has_view:
            values = _dicom_view(apply_modality_lut(values, header), header)
        elif is_deep and not is_colour and not decoding.per_image:
            values = apply_modality_lut(values, header)
        return take_channels(values, numbers)

    # Each modality has its own units.
    kind = f"DICOM {header.get('Modality', '')}".strip() if is_deep and not has_view else EIGHT_BITS
    return Raster(
        kind,
        header.Columns,
        header.Rows,
        3 if is_colour else 1,
        read,
        is_colour=is_colour,
        is_inverted=header.PhotometricInterpretation == "MONOCHROME1",
    )


def _dicom_source(data: bytes, header: Any) -> Any:
    """pydicom streams one frame only from a whole, undeflated file. One with no preamble may not name its encoding."""
    import pydicom
    from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

    if data[128:132] == b"DICM" and header.file_meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return io.BytesIO(data)
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
    return dataset


def _has_window(header: Any) -> bool:
    return header.get("WindowCenter") is not None and bool(header.get("WindowWidth"))


def _dicom_view(values: np.ndarray, header: Any) -> np.ndarray:
    from pydicom import Dataset
    from pydicom.pixels.processing import apply_voi, apply_windowing

    if not _has_window(header):
        entries, first, bits = header.VOILUTSequence[0].LUTDescriptor
        header.VOILUTSequence[0].LUTDescriptor = [entries, first, 16]  # pydicom indexes with the entries' own type
        shades = apply_voi(np.rint(values).astype(np.int64), header) * (255 / (2**bits - 1))
        return np.rint(shades.clip(max=255)).astype(np.uint8)
    window: Any = Dataset()  # pydicom maps a window onto the stored range, so it is told of 8 bits
    window.update({"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 8, "PixelRepresentation": 0})
    window.WindowCenter, window.WindowWidth = header.WindowCenter, header.WindowWidth
    window.VOILUTFunction = header.get("VOILUTFunction") or "LINEAR"
    if window.VOILUTFunction == "LINEAR" and np.ravel(window.WindowWidth)[0] < 1:  # not allowed, yet written for floats
        window.VOILUTFunction = "LINEAR_EXACT"
    return np.rint(apply_windowing(values, window)).astype(np.uint8)

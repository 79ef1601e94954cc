import io
import itertools
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from pictures import encoded, noisy, put
from PIL import Image, ImageOps

from tailwise.data.choose import choose_decoding
from tailwise.data.decode import UNREADABLE, content_keys, decode_batches, decode_image, first_copies
from tailwise.data.decoding import PER_IMAGE
from tailwise.data.limits import UnreadableImage
from tailwise.data.listing import list_images

RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))
GREY_RAMP = np.repeat(np.rint(RAMP * 255)[..., None], 3, axis=2)


def distance(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float))


def png(width, height, depth, colour_type, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def colour_tiff(values, order, deflate):
    """Pillow cannot write 16-bit colour."""
    body = values.astype(order + "u2").tobytes()
    body = zlib.compress(body) if deflate else body
    tags = {256: 16, 257: 16, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3, 278: 16, 279: len(body)}
    entries = b"".join(struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 9) + entries + bytes(4) + body


def dicom(values, interpretation="MONOCHROME2", syntax=None, **fields):
    pydicom = pytest.importorskip("pydicom")
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
    file.set_pixel_data(values, interpretation, values.itemsize * 8, generate_instance_uid=False)
    file.update(fields)
    file.file_meta.TransferSyntaxUID = syntax or file.file_meta.TransferSyntaxUID
    buffer = io.BytesIO()
    file.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "BMP", "PPM", "TIFF", "WEBP", "TGA", "JPEG2000"])
def test_lossless_formats_give_the_same_pixels(kind):
    assert np.array_equal(decode_image(encoded(noisy(0), kind, lossless=True), 16), noisy(0))


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "PNG"), ("LA", "PNG"), ("P", "GIF"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("1", "PNG")],
)
def test_modes_keep_their_colour(mode, kind):
    colour = {"L": (90,) * 3, "LA": (90,) * 3, "1": (255,) * 3}.get(mode, (204, 51, 102))
    data = encoded(Image.new("RGB", (9, 5), colour).convert(mode), kind)
    assert distance(decode_image(data, 4), colour).max() <= 2


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(noisy(0, shape=(12, 20)), kind, exif=exif, lossless=True)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    assert np.array_equal(decode_image(data, 8), upright.resize((8, 8), Image.Resampling.BICUBIC))


def test_photos_in_all_orientations_come_out_upright(shared):
    pictures = [decode_image(path.read_bytes(), 32) for path in sorted((shared / "data/formats/exif").iterdir())]
    assert len(pictures) == 8
    assert max(distance(picture, pictures[0]).mean() for picture in pictures) < 1.5  # each shows its own digit
    assert distance(pictures[0], pictures[0][:, ::-1]).mean() > 10


def test_faulty_exif_does_not_cost_the_picture():
    for kind in ("JPEG", "PNG"):
        assert decode_image(encoded(noisy(0), kind, exif=b"Exif\0\0nonsense"), 16).mean() == pytest.approx(128, abs=3)


def test_every_kind_of_png(shared):
    pictures = {path.stem: decode_image(path.read_bytes(), 32) for path in (shared / "data/formats/png").glob("*.png")}
    assert len(pictures) == 161
    assert [name for name, pixels in pictures.items() if np.ptp(pixels) < 60] == []
    for name in [name for name in pictures if name.startswith("basi")]:
        assert np.array_equal(pictures[name], pictures[name.replace("basi", "basn")])
    for name in ("tbrn2c08", "tbbn3p08", "tbbn0g04", "tbwn0g16", "tbbn2c16", "tbgn2c16"):  # a see-through corner
        assert pictures[name][0, 0].tolist() == [255] * 3, name


@pytest.mark.parametrize(
    ("white", "dtype", "kind"),
    [
        *[(white, order + "u2", "TIFF") for white in (255, 4095, 65535) for order in "<>"],
        *[(4095, "<u2", "PNG"), (65535, "<u2", "PPM"), (4095, "i4", "TIFF"), (2**20, "i4", "TIFF")],
        *[(1, "f4", "TIFF"), (255, "f4", "TIFF"), (2**30, "f4", "TIFF")],
    ],
)
def test_deep_grey_ramps_run_from_black_to_white(white, dtype, kind):
    assert distance(decode_image(encoded((RAMP * white).astype(dtype), kind), 16), GREY_RAMP).max() <= 1


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_colour_is_not_darkened(white):
    values = np.rint(np.dstack([RAMP, RAMP.T, RAMP / 2]) * white)
    files = [colour_tiff(values, order, deflate) for order in "<>" for deflate in (False, True)]
    for data in [*files, png(16, 16, 16, 2, [row.astype(">u2").tobytes() for row in values])]:
        assert distance(decode_image(data, 16), values / white * 255).max() < 1


@pytest.mark.parametrize(
    ("dtype", "white"), [("u2", 4095), ("i2", 4095), ("u4", 2**32 - 1), ("f2", 1), ("f4", 1), ("f8", 1)]
)
@pytest.mark.parametrize("layout", ["minisblack", "miniswhite", "contig", "separate"])
def test_scientific_tiffs(dtype, white, layout):
    colour = np.dstack([RAMP, RAMP.T, RAMP / 2])
    stored = {"minisblack": RAMP, "miniswhite": 1 - RAMP, "contig": colour, "separate": colour.transpose(2, 0, 1)}[
        layout
    ]
    options = {"photometric": layout} if stored.ndim == 2 else {"photometric": "rgb", "planarconfig": layout}
    for order, compression in itertools.product("<>", [None, "zlib"]):
        buffer = io.BytesIO()
        tifffile.imwrite(buffer, (stored * white).astype(dtype), byteorder=order, compression=compression, **options)
        assert distance(decode_image(buffer.getvalue(), 16), GREY_RAMP if stored.ndim == 2 else 255 * colour).max() <= 1


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1000, 4095], [62, 255]),  # 1000 / 4095 * 255
        ([0, 300], [0, 128]),  # faint, so stretched to half of the scale
        ([30000, 30100], [58, 186]),  # a thermal camera: 30000 / (65535 - 100) of the other half lies below
        ([0.0, 1e-6], [0, 128]),
        ([-1000, 0, 3000], [0, 64, 255]),
        ([np.nan, 0.0, 1.0, np.inf], [0, 0, 255, 255]),
        ([2048, 2048], [128, 128]),
    ],
)
def test_older_models_keep_the_per_image_rule(values, expected):
    (batch,) = decode_batches(list_images([np.array([values] * len(values))]), len(values), 1, PER_IMAGE)
    assert distance(batch.pixels[0, 0, :, 0], expected).max() <= (127 < expected[-1] < 129)


@pytest.mark.parametrize(("ink", "background"), [(0, 255), (255, 0)])
def test_a_drawing_on_a_clear_background_stays_visible(ink, background):
    drawing = np.full((8, 8, 4), ink, np.uint8)
    drawing[..., 3] = 255 * np.eye(8)
    assert np.array_equal(decode_image(encoded(drawing), 8)[..., 0], np.where(np.eye(8), ink, background))


def test_whole_frame_first_page_and_one_pixel():
    long = np.zeros((120, 640), np.uint8)
    long[:, -40:] = 255
    assert decode_image(encoded(long), 32)[:, -1].min() > 240
    pages = encoded(noisy(0), "TIFF", save_all=True, append_images=[Image.fromarray(noisy(1))])
    assert np.array_equal(decode_image(pages, 16), noisy(0))
    assert (decode_image(encoded(np.full((1, 1), 7, np.uint8)), 8) == 7).all()


def test_reduced_decoding_of_a_big_jpeg_is_close_to_full_decoding():
    data = encoded(Image.fromarray(noisy(0, shape=(60, 80))).resize((2001, 1503)), "JPEG")
    full = Image.open(io.BytesIO(data)).resize((64, 64), Image.Resampling.BICUBIC)
    assert 0 < distance(decode_image(data, 64), full).mean() < 1.5


def test_heic():
    heif = pytest.importorskip("pillow_heif")
    buffer = io.BytesIO()
    heif.from_pillow(Image.new("RGB", (64, 48), (204, 51, 102))).save(buffer)
    assert distance(decode_image(buffer.getvalue(), 8), (204, 51, 102)).max() <= 4


def look_up_table(first, bits, entries):
    table = pytest.importorskip("pydicom").Dataset()
    table.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    table.add_new("LUTData", "US", entries)
    return [table]


def test_avif():
    assert distance(decode_image(encoded(GREY_RAMP.astype(np.uint8), "AVIF", quality=95), 16), GREY_RAMP).max() < 8


@pytest.mark.parametrize("frames", [1, 3])
def test_deflated_dicom(frames):
    values = np.stack([noisy(seed)[..., 0] for seed in range(frames)]).squeeze()
    deflated = dicom(values, syntax="1.2.840.10008.1.2.1.99")
    assert values.tobytes()[:16] not in deflated
    assert np.array_equal(decode_image(deflated, 16)[..., 0], noisy(0)[..., 0])


def test_dicom_look_up_tables_and_sigmoid():
    def levels(**fields):
        return decode_image(dicom(np.array([[0, 100], [200, 399]], np.uint16), **fields), 2)[..., 0].ravel().tolist()

    steps = [0] * 50 + [51] * 100 + [204] * 150 + [255] * 100
    assert levels(VOILUTSequence=look_up_table(0, 8, steps)) == [0, 51, 204, 255]
    twelve_bits = look_up_table(100, 12, [step * 4095 // 255 for step in steps])
    assert levels(VOILUTSequence=twelve_bits, RescaleSlope=1, RescaleIntercept=100) == [0, 51, 204, 255]
    # 255 / (1 + exp(-4 (x - 150) / 200))
    assert levels(WindowCenter=150, WindowWidth=200, VOILUTFunction="SIGMOID") == [12, 69, 186, 253]


@pytest.mark.parametrize("groups", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_dicom_window_of_the_first_frame(groups):
    group, window, rescale = (pytest.importorskip("pydicom").Dataset() for _ in range(3))
    window.update({"WindowCenter": 40, "WindowWidth": 400})
    rescale.update({"RescaleSlope": 1, "RescaleIntercept": -1024})
    group.update({"FrameVOILUTSequence": [window], "PixelValueTransformationSequence": [rescale]})
    frames = np.array([[[0, 864], [1064, 1264]], [[9, 9], [9, 9]]], np.uint16)
    assert decode_image(dicom(frames, **{groups: [group]}), 2)[..., 0].tolist() == [[0, 0], [128, 255]]


def test_dicom_without_a_window_is_scaled_in_the_modalitys_units():
    units = np.rint(RAMP * 2000 - 1000)
    scans = [
        dicom(
            ((units - intercept) / slope).astype(np.int16),
            Modality="CT",
            RescaleSlope=slope,
            RescaleIntercept=intercept,
        )
        for slope, intercept in ((1, 0), (1, -1024), (0.5, -1000))
    ]
    decoding = choose_decoding(list_images(scans))
    assert decoding.scales == (("DICOM CT", -1024, 1024),)
    for scan in scans:
        assert np.array_equal(decode_image(scan, 16, decoding)[..., 0], (units + 1024) // 8)


@pytest.mark.parametrize("kind", ["binary PPM", "plain PPM", "jp2", "j2k", "grey with opacity"])
def test_twelve_bits_in_sixteen_bit_colour_files(kind):
    values = np.rint(np.dstack([RAMP, RAMP.T, RAMP / 2]) * 4095).astype(np.uint16)
    if kind == "binary PPM":
        data = b"P6 16 16 65535\n" + values.astype(">u2").tobytes()
    elif kind == "plain PPM":
        data = b"P3 16 16 65535\n" + " ".join(map(str, values.ravel())).encode()
    elif kind == "grey with opacity":
        values = values[..., :1]
        data = png(
            16, 16, 16, 4, [row.astype(">u2").tobytes() for row in np.dstack([values, np.full((16, 16), 65535)])]
        )
    else:
        data = imagecodecs.jpeg2k_encode(values, level=0, codecformat=kind)
    assert distance(decode_image(data, 16), values / 4095 * 255).max() < 1
    assert np.array_equal(decode_image(data, 16, PER_IMAGE), Image.open(io.BytesIO(data)).convert("RGB"))


def test_dicom_follows_the_files_window_and_polarity():
    values = np.rint(RAMP * 4095).astype(np.uint16)
    assert distance(decode_image(dicom(values), 16), GREY_RAMP).max() <= 1
    assert distance(decode_image(dicom(values, "MONOCHROME1"), 16), 255 - GREY_RAMP).max() <= 1
    scan = dicom(np.array([[0, 864], [1064, 1264]], np.uint16), RescaleSlope=1, RescaleIntercept=-1024,
                 WindowCenter=[40, 300], WindowWidth=[400, 1500])  # fmt: skip
    assert decode_image(scan, 2)[..., 0].tolist() == [[0, 0], [128, 255]]
    assert np.array_equal(decode_image(dicom(noisy(0), "RGB"), 16), noisy(0))


@pytest.mark.parametrize(
    ("module", "data", "package"),
    [
        ("pillow_heif", b"\0\0\0\x18ftypheic" + bytes(40), "pillow-heif"),
        ("pydicom", bytes(128) + b"DICM", "pydicom"),
    ],
)
def test_a_missing_package_is_named(monkeypatch, module, data, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnreadableImage, match=f"pip install {package}$"):
        decode_image(data, 8)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(UnreadableImage, match="limit of 250 megapixels"):
        decode_image(png(side, side, 8, 2, []), 8)
    with pytest.raises(UnreadableImage, match="a side"):
        decode_image(png(1, side * 100, 8, 2, []), 8)


@pytest.mark.filterwarnings("error")
def test_a_hundred_megapixels_are_within_the_limit():
    assert (decode_image(png(10_000, 10_000, 8, 0, [b"\x50" * 10_000] * 10_000), 8) == 0x50).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_half_a_file_is_an_error_not_half_a_picture(kind):
    data = encoded(noisy(0, shape=(64, 64)), kind)
    with pytest.raises(UnreadableImage):
        decode_image(data[: len(data) // 2], 8)


@pytest.mark.parametrize("quick", [0, 60])  # with and without threads
def test_batches_keep_a_row_for_each_damaged_file(tmp_path, monkeypatch, quick, side=8):
    monkeypatch.setattr("tailwise.data.decode._QUICK_ROW", quick)
    for number in range(11):
        put(tmp_path / f"{number:02}.png", encoded(noisy(number, shape=(side, side))))
    put(tmp_path / "02.png", b"")
    put(tmp_path / "05.png", b"a note")
    catalog = list_images(tmp_path)
    (tmp_path / "09.png").unlink()
    batches = list(decode_batches(catalog, side, 3))
    assert np.concatenate([batch.rows for batch in batches]).tolist() == list(range(11))
    errors = [error for batch in batches for error in batch.errors]
    assert {row: error for row, error in enumerate(errors) if error} == {
        2: "the file is empty",
        5: "not an image, or its header is damaged",
        9: "the file is missing",
    }
    for row, pixels in enumerate(np.concatenate([batch.pixels for batch in batches])):
        assert np.array_equal(pixels, noisy(row, shape=(side, side)) * (not errors[row]))


def test_images_in_memory_decode_like_their_files(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = put(tmp_path / "a.png", encoded(noisy(0), exif=exif))
    upright = np.rot90(noisy(0), -1)
    with Image.open(path) as image:
        (batch,) = decode_batches(list_images([path, str(path), image, upright, path.read_bytes()]), 16, 8)
    assert (batch.pixels == upright).all()
    (batch,) = decode_batches(list_images([RAMP, np.zeros((5, 16, 16))]), 16, 8)
    assert distance(batch.pixels[0], GREY_RAMP).max() == 0
    assert "height x width x channels" in batch.errors[1]
    assert [len(list_images(np.zeros(shape))) for shape in [(9, 9), (9, 9, 3), (5, 9, 9), (5, 9, 9, 3)]] == [1, 1, 5, 5]


def test_content_keys_follow_the_bytes(tmp_path):
    for name, content in {"a.png": b"abc", "b.png": 1, "c.png": b"abc", "d.png": b"", "e.png": b""}.items():
        put(tmp_path / name, content)
    keys = content_keys(list_images(tmp_path))
    assert keys[0] == 0xBA7816BF8F01CFEA  # SHA-256's first test vector
    assert keys[3] == UNREADABLE
    assert first_copies(keys).tolist() == [0, 1, 0, 3, 4]

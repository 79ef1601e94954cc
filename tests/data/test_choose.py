import io
import json

import numpy as np
import pytest
import tifffile
from pictures import encoded, noisy, put
from PIL import Image

from tailwise.api.check import check
from tailwise.core.errors import UserError
from tailwise.data import choose
from tailwise.data.choose import choose_decoding
from tailwise.data.decode import decode_batches, decode_image
from tailwise.data.decoding import EMPTY, PER_IMAGE, Decoding
from tailwise.data.limits import UnreadableImage
from tailwise.data.listing import list_images

RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def ramp(low, high, dtype=np.uint16):
    return (low + RAMP * (high - low)).astype(dtype)


def decoded(images, decoding=None):
    catalog = list_images(images)
    (batch,) = decode_batches(catalog, 16, len(images), decoding or choose_decoding(catalog))
    assert not any(batch.errors)
    return batch.pixels.astype(int)


def planes(count):
    return np.stack([noisy(seed)[..., 0] for seed in range(count)])


@pytest.mark.parametrize("decoding", [None, EMPTY])
def test_a_hot_pixel_changes_only_itself(decoding):
    clean, hot = ramp(100, 3000), ramp(100, 3000)
    hot[3, 3] = 65535
    expected = clean.astype(int) * 256 // 4095
    pixels = decoded([encoded(clean), encoded(hot)], decoding)[..., 0]
    assert np.array_equal(pixels[0], expected)
    expected[3, 3] = 255
    assert np.array_equal(pixels[1], expected)


@pytest.mark.parametrize(("white", "dtype"), [(4095, np.uint16), (1.0, np.float32)])
def test_like_images_on_both_sides_of_a_full_scale_stay_alike(white, dtype):
    below, above = decoded([tiff(ramp(0, white * share, dtype)) for share in (0.99, 1.01)])
    assert np.abs(below - above).max() <= 6  # 2% of the grey scale
    assert below.max() > 250


@pytest.mark.parametrize("decoding", [None, EMPTY])
@pytest.mark.parametrize("brightest", [10, 60, 255])
def test_deep_twins_of_a_picture_give_its_pixels(brightest, decoding):
    picture = ramp(1, brightest, np.uint8)
    deep = picture.astype(np.uint16)
    twins = [encoded(picture), encoded(deep * 257), encoded(deep * 256), tiff(picture / 255), picture.astype(int)]
    assert (decoded(twins, decoding) == picture[..., None]).all()


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (ramp(100, 3500), ("uint16", 0, 4095)),
        (ramp(0, 1000), ("uint16", 0, 1024)),
        (ramp(30000, 30100), ("uint16", 29952, 30144)),
        (ramp(-1000, 3000, np.int16), ("int16", -2048, 4096)),
        (ramp(0, 1e-6, np.float32), ("float", 0, 2**-19)),
    ],
)
def test_scales_on_worked_values(values, scale):
    assert choose_decoding(list_images([tiff(values)])).scales == (scale,)


def test_a_small_bright_spot_counts_and_one_wild_image_does_not():
    images = np.random.default_rng(0).integers(300, 320, (20, 200, 200), np.uint16)
    images[:, 50:53, 50:53] = 3000
    images[0, :9, :9] = 60000
    assert choose_decoding(list_images(images)).scales == (("uint16", 0, 4095),)


def test_signed_bytes_do_not_wrap():
    values = (np.arange(256).reshape(16, 16) - 128).astype(np.int8)
    assert decoded([tiff(values)])[0, ..., 0].ravel().tolist() == list(range(256))


@pytest.mark.parametrize("decoding", [None, EMPTY])
@pytest.mark.parametrize(("no_data", "tagged"), [(np.finfo("f4").min, False), (-9999, False), (-77, True)])
def test_no_data_is_black_and_leaves_the_rest(no_data, tagged, decoding):
    values = ramp(0, 1, np.float32)
    values[:9] = no_data
    (pixels,) = decoded([tiff(values, extratags=[(42113, "s", 0, str(no_data))] * tagged)], decoding)
    assert not pixels[:9].any()
    assert pixels[9, :, 0].tolist() == list(range(0, 256, 17))


def test_the_choice_is_bounded_finds_a_minority_and_ignores_order(monkeypatch):
    monkeypatch.setattr(choose, "IMAGES_MEASURED", 1)
    ordinary = [encoded(noisy(seed), kind) for seed in range(100) for kind in ("PNG", "JPEG", "TIFF")]
    assert choose_decoding(list_images([*ordinary, b"damaged", b"\x89PNG"])) == EMPTY
    deep = [tiff(ramp(0, 2**power - 1, np.int16)) for power in (9, 10, 11)]
    images = [*ordinary, *deep, tiff(ramp(0, 1, np.float32))]
    decoding = choose_decoding(list_images(images))
    assert [kind for kind, _, _ in decoding.scales] == ["float", "int16"]
    assert decoding == choose_decoding(list_images(images[::-1]))
    alone = [choose_decoding(list_images([image])).scales[0] for image in deep]
    assert decoding.scales[1] in alone


def test_a_decoding_survives_json():
    for decoding in (EMPTY, PER_IMAGE, Decoding((("float", -0.5, 2**-19), ("uint16", 0.0, 4095.0)), (4, 1))):
        again = Decoding.from_json(json.loads(json.dumps(decoding.to_json())))
        assert (again, hash(again), repr(again)) == (decoding, hash(decoding), repr(decoding))


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TZCYX", {"imagej": True}),
        ("TZCYX", {"imagej": True, "truncate": True}),
        ("TCZYX", {"ome": True, "compression": "lzw"}),
        ("CTZYX", {"ome": True}),
    ],
)
@pytest.mark.parametrize("count", [2, 3])
def test_channels_kept_as_pages_become_colours(axes, options, count):
    stack = np.full((count, 2, 2, 16, 16), 7, np.uint8)
    stack[:, 0, 0] = planes(count)
    data = tiff(np.moveaxis(stack, 0, axes.index("C")), metadata={"axes": axes}, photometric="minisblack", **options)
    pixels = decode_image(data, 16).transpose(2, 0, 1)
    assert np.array_equal(pixels[:count], planes(count))
    assert not pixels[count:].any()
    assert (decode_image(data, 16, PER_IMAGE).transpose(2, 0, 1) == planes(1)).all()


@pytest.mark.parametrize(("axes", "kind"), [("TYX", "imagej"), ("ZYX", "imagej"), ("ZYX", "ome")])
def test_time_and_depth_are_not_channels(axes, kind):
    data = tiff(planes(5), metadata={"axes": axes}, **{kind: True})
    assert (decoded([data])[0].transpose(2, 0, 1) == planes(1)).all()


def test_a_faint_channel_has_its_own_scale_in_a_file_and_in_an_array():
    stack = np.stack([ramp(0, 65000), ramp(0, 1020).T, ramp(0, 4095)])
    data = tiff(stack, imagej=True, metadata={"axes": "CYX"})
    from_file, from_array = decoded([data, np.dstack(stack)], choose_decoding(list_images([data])))
    assert np.array_equal(from_file[..., 1], stack[1] // 4)
    assert np.array_equal(from_file, from_array)


@pytest.mark.parametrize("as_pages", [True, False])
def test_more_than_three_channels_need_a_choice(tmp_path, as_pages):
    for name, stack in {"a": planes(5), "b": planes(5)[::-1]}.items():
        in_one_page = tiff(np.dstack(stack), photometric="minisblack", planarconfig="contig")
        data = tiff(stack, imagej=True, metadata={"axes": "CYX"}) if as_pages else in_one_page
        put(tmp_path / name / "cell.tif", data)
    with pytest.raises(UserError, match=r"cell.tif: it has 5 channels.*--channels 1,2,4"):
        check(tmp_path)
    for channels in ([1, 6], [0], [1, 2, 3, 4]):
        with pytest.raises(UserError, match="--channels"):
            check(tmp_path, channels=channels)
    assert any("Channel 1 is red, 2 is green, 4 is blue" in note for note in check(tmp_path, channels=[1, 2, 4]).notes)
    decoding = choose_decoding(list_images(tmp_path), [1, 2, 4])
    assert (decoded([data, np.dstack(stack)], decoding) == np.dstack(stack[[0, 1, 3]])).all()
    with pytest.raises(UnreadableImage, match="no channel 4"):
        decode_image(encoded(noisy(0)), 16, decoding)


@pytest.mark.parametrize("extra", ["unassalpha", "unspecified"])
def test_a_fourth_band_is_not_opacity(extra, caplog):
    bands = np.dstack(planes(4))
    data = tiff(bands, photometric="rgb", extrasamples=[extra])
    assert np.array_equal(decode_image(data, 16), bands[..., :3])
    assert choose_decoding(list_images([data])).channels == (1, 2, 3)
    assert "--channels" in caplog.text
    assert (decoded([data, bands], Decoding(channels=(4, 1, 2))) == bands[..., [3, 0, 1]]).all()


def test_real_opacity_in_a_tiff_or_array_is_laid_on_white():
    cut_out = np.dstack([noisy(0), 255 * np.eye(16, dtype=np.uint8)])
    expected = np.where(np.eye(16)[..., None], noisy(0), 255)
    assert (decoded([encoded(cut_out, "TIFF"), cut_out]) == expected).all()


@pytest.mark.parametrize(("dtype", "kind"), [("u2", "PNG"), ("u2", "PPM"), ("i2", "TIFF"), ("f4", "TIFF")])
def test_deep_images_in_memory_take_their_files_scale(dtype, kind):
    dim, bright = ramp(0, 1020, dtype), ramp(0, 2040, dtype)
    data, other = (tiff(values) if kind == "TIFF" else encoded(values, kind) for values in (dim, bright))
    loaded = Image.open(io.BytesIO(data))
    loaded.load()
    pixels = decoded([data, dim, loaded, Image.open(io.BytesIO(data))], choose_decoding(list_images([data, other])))
    assert (pixels == dim[..., None] // 8).all()


def test_an_opened_stack_keeps_its_channels():
    data = tiff(planes(3), imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(decoded([Image.open(io.BytesIO(data))])[0], np.dstack(planes(3)))


def test_check_names_the_scale(tmp_path):
    for name, high in {"a": 3000, "b": 4000}.items():
        put(tmp_path / name / "1.png", encoded(ramp(7, high)))
    assert any("uint16 from 0 to 4,095" in note for note in check(tmp_path).notes)

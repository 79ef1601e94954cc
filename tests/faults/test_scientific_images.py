"""Channels and the scale of deep values, from `fit` through the saved model to `predict` and `export`."""

import io
import json

import numpy as np
import pandas
import pytest
import tifffile
from pictures import encoded, put


def cell(seed, is_spot, low=200, high=3000):
    """A bright square in the middle, or a bright stripe at the top."""
    values = np.full((16, 16), low)
    values[np.s_[4:12, 4:12] if is_spot else np.s_[:4]] = high
    return (values + np.random.default_rng(seed).integers(0, high // 10, values.shape)).astype(np.uint16)


def stack(seed, is_spot, channels):
    """An ImageJ file, with a page for each channel. Only the last shows the class."""
    pages = [cell([seed, number], is_spot and number == channels - 1) for number in range(channels)]
    tifffile.imwrite(buffer := io.BytesIO(), np.stack(pages), imagej=True, metadata={"axes": "CYX"})
    return buffer.getvalue()


def write(folder, seeds, content, suffix):
    for seed in seeds:
        put(folder / ("spot" if seed % 2 else "stripe") / f"{seed}.{suffix}", content(seed, seed % 2))


@pytest.fixture
def predict(tailwise):
    def predict(folder):
        tailwise("predict", "run", folder, "--out", "p.csv")
        table = pandas.read_csv("p.csv")
        assert table["label"].tolist() == [path.split("/")[-2] for path in table["path"]]
        return table["confidence"].tolist()

    return predict


def test_channels_kept_as_pages_reach_the_model(fit, predict, tmp_path):
    for folder, seeds in {"labeled": range(16), "new": range(20, 36)}.items():
        write(tmp_path / folder, seeds, lambda *which: stack(*which, channels=2), "tif")
    fit("labeled")
    assert min(predict("new")) > 0.8


def test_chosen_channels_and_their_scales_travel_with_the_model(tailwise, fit, predict, tmp_path):
    for folder, seeds in {"labeled": range(16), "new": range(20, 36)}.items():
        write(tmp_path / folder, seeds, lambda *which: stack(*which, channels=5), "tif")
    assert "--channels" in fit("labeled", status=2)
    fit("labeled", "--channels", "1,5")
    assert min(predict("new")) > 0.8
    assert json.loads(tailwise("eval", "run", "new", "--json"))["accuracy"] == 1
    pytest.importorskip("onnxscript")
    tailwise("export", "run", "--out", "model.onnx")
    about = {entry.key: entry.value for entry in pytest.importorskip("onnx").load("model.onnx").metadata_props}
    assert "5 is green" in about["deep_pixels"] and "uint16 channel 5 from 0 to 4,095" in about["deep_pixels"]


def test_a_hot_pixel_does_not_change_the_answer(fit, predict, tmp_path):
    def hot(*which):
        values = cell(*which)
        values[14, 3] = 65535
        return encoded(values)

    for folder, seeds in {"labeled": range(16), "clean": range(20, 28)}.items():
        write(tmp_path / folder, seeds, lambda *which: encoded(cell(*which)), "png")
    write(tmp_path / "hot", range(20, 28), hot, "png")
    fit("labeled")
    assert predict("hot") == pytest.approx(predict("clean"), abs=0.02)


def test_a_dark_picture_at_16_bits_is_its_8_bit_twin(fit, predict, tmp_path):
    def dark(*which):
        return cell(*which, low=2, high=40)

    for folder, seeds in {"labeled": range(16), "shallow": range(20, 28)}.items():
        write(tmp_path / folder, seeds, lambda *which: encoded(dark(*which).astype(np.uint8)), "png")
    write(tmp_path / "deep", range(20, 28), lambda *which: encoded(257 * dark(*which)), "png")
    fit("labeled")
    assert predict("deep") == predict("shallow")

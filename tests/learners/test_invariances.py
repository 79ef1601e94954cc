import json

import numpy as np
import pytest
from pictures import arrows, encoded, put
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import gather
from tailwise.learners.invariances import find_invariances


def write_arrows(folder, counts, seed):
    for number, (pixels, label) in enumerate(zip(*arrows(counts, seed), strict=True)):
        put(folder / str(label) / f"{number}.png", encoded(pixels))
    return folder


def test_a_default_fit_from_scratch_tells_left_from_right(tmp_path):
    labeled = write_arrows(tmp_path / "labeled", {0: 60, 180: 40}, 0)
    model = tailwise.fit(labeled, out=tmp_path / "run", mode="scratch", img_size=16, steps=250, set={"trial.share": 0})
    assert model.evaluate(write_arrows(tmp_path / "test", {0: 30, 180: 30}, 1))["balanced_accuracy"] > 0.85


@pytest.mark.parametrize(
    ("degrees", "options", "flips"),
    [
        (0, {"mode": "tune"}, False),
        (90, {"mode": "tune"}, True),
        (0, {"mode": "tune", "set": {"augment.flip": True}}, True),
        (0, {"recipe": "paper", "model": "wrn-10-1"}, True),
    ],
)
def test_the_labels_decide_unless_the_user_or_the_papers_recipe_does(tmp_path, degrees, options, flips):
    labeled = write_arrows(tmp_path / "labeled", {degrees: 12, degrees + 180: 6}, 0)
    options = {"model": tiny_backbone(tmp_path / "vit"), "img_size": 28, "steps": 2} | options
    tailwise.fit(labeled, out=tmp_path / "run", **options)
    assert json.loads((tmp_path / "run" / "run.json").read_text())["settings"]["augment.flip"] == flips


@pytest.mark.parametrize(("by_brightness", "colour"), [(True, False), (False, True)])
def test_light_is_left_alone_where_it_is_the_class(by_brightness, colour):
    pixels, directions = arrows({90: 40, 270: 40}, 0)
    shades = np.arange(80) % 4
    pixels = (pixels * 0.1 + 110 + 20 * shades[:, None, None, None]).astype(np.uint8)
    dataset = gather(Catalog.from_memory(list(pixels), shades if by_brightness else directions), None, None)
    assert find_invariances(dataset, ["colour"]) == {"colour": colour}

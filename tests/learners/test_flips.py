import json

import pytest
from pictures import arrows, encoded, put
from tiny_backbone import tiny_backbone

import tailwise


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

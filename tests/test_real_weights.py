"""The default path from folders to answers, on DINOv2 from the Hugging Face hub."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import tailwise
from tailwise.encoders.backbones import find_backbone
from tailwise.encoders.pretrained import SMALL

COUNTS = {"labeled": [20, 14, 8], "pool": [5, 10, 25], "test": [6, 6, 6]}
DIGITS = [0, 4, 7]


@pytest.mark.weights
def test_the_default_fit_from_folders_to_answers(tmp_path):
    try:
        find_backbone(SMALL)
    except tailwise.UserError:
        pytest.skip(f"{SMALL} cannot be downloaded")
    digits, random = load_digits(), np.random.default_rng(0)  # shuffled, as they come writer by writer
    for index, digit in enumerate(DIGITS):
        images = iter(random.permutation(15 * digits.images[digits.target == digit]).astype(np.uint8))
        for part, counts in COUNTS.items():
            (folder := tmp_path / part / str(digit)).mkdir(parents=True)
            for number in range(counts[index]):
                Image.fromarray(next(images)).save(folder / f"{number}.png")
    tailwise.fit(tmp_path / "labeled", tmp_path / "pool", out=tmp_path / "run", device="cpu")
    record = json.loads((tmp_path / "run" / "run.json").read_text())["plan"]
    # A digit is a shape, so the small backbone is enough, though a large one would fit in the time.
    assert (record["model"], record["img_size"], record["pool_images"]) == (SMALL, 168, 40)

    model, truth = tailwise.load(tmp_path / "run"), np.repeat(DIGITS, COUNTS["pool"]).astype(str)
    assert model.evaluate(tmp_path / "test")["balanced_accuracy"] > 0.85
    assert np.mean(model.predict(tmp_path / "pool") == truth) > 0.85
    assert model.count(tmp_path / "pool")["count"].tolist() == pytest.approx(COUNTS["pool"], abs=4)
    suggested = model.suggest(tmp_path / "pool", 5)
    assert suggested["path"].nunique() == 5 and set(suggested["guess"]) - {"7"}  # the pool's rare classes count most

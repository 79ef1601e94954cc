"""A whole job on scikit-learn's handwritten digits, cut to a long tail with a reversed pool."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from tailwise.api.fit import fit
from tailwise.data.catalog import Catalog
from tailwise.data.splits import draw, long_tail

METHODS = {"labels only": "la", "FixMatch": "fixmatch", "ACR": "acr", "quota": "quota"}
BASELINE, KEPT = "labels only", "quota"  # the second is the default from scratch
STEPS = 400
TEST_IMAGES = 50  # of each digit
SETTINGS = {"trial.share": 0, "augment.flip": False, "train.labeled_batch": 32, "train.pool_batch": 64}


@dataclass(frozen=True)
class Demo:
    labeled: list[int]  # images of each digit
    pool: list[int]
    scores: dict[str, dict[str, Any]]


def run_demo(out: Path | None = None, *, seed: int = 0, device: str = "auto") -> Demo:
    digits = load_digits()
    pixels = (255 - digits.images * 255 / 16).astype(np.uint8)
    labeled_counts, pool_counts = long_tail(40, 10, 20), long_tail(120, 10, 1 / 20)
    random = np.random.default_rng(seed)
    test_rows, rest = draw(digits.target, np.full(10, TEST_IMAGES), labeled_counts + pool_counts, random)
    labeled_rows, pool_rows = (rest[rows] for rows in draw(digits.target[rest], labeled_counts, pool_counts, random))
    images = Catalog.from_memory(list(pixels), [str(digit) for digit in digits.target])
    labeled, test = images.take(labeled_rows), images.take(test_rows)
    pool = Catalog.from_memory(list(pixels[random.permutation(pool_rows)]))

    scores = {}
    with tempfile.TemporaryDirectory() as scratch:
        # The kept run comes first, so that a folder that cannot take it is refused at once.
        for title in sorted(METHODS, key=lambda title: title != KEPT):
            method = METHODS[title]
            model = fit(
                labeled,
                pool,
                out=out if out and title == KEPT else Path(scratch) / method,
                val=test,
                recipe="fast",
                method=method,
                model="quick-6-16",
                img_size=16,
                steps=STEPS,
                seed=seed,
                device=device,
                set=SETTINGS | ({"quota.least_steps": 0} if method == "quota" else {}),
            )
            scores[title] = model.evaluate(test)
    return Demo(labeled_counts.tolist(), pool_counts.tolist(), {title: scores[title] for title in METHODS})

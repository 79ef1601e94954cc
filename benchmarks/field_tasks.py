"""The nine sets as a user's folders, split by `make_task`'s rules, with pools of 5,000 images at most."""

import gzip
import io
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas
import pyarrow.parquet as pq
from PIL import Image

from tailwise.data.splits import long_tail_split
from tailwise.stats.strata import rank_in_class

SETS = ("signs", "fish", "blood", "steel", "clothing", "plankton", "fashion", "cifar10", "cifar100")
POOL = 5000
# The paper's shapes with smaller pools, and so few images of each class that all can be embedded once.
LONG_TAILS = {"fashion": (500, 2000, 100), "cifar10": (500, 2000, 100), "cifar100": (50, 150, 10)}
TEST_IMAGES = 2400
FASHION = Path("/usr/share/datasets/fashion-mnist")
GARMENTS = ("tshirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")


@cache
def _fashion(part: str) -> tuple[list[dict], np.ndarray]:
    stem = {"train": "train", "test": "t10k"}[part]
    pixels = np.frombuffer(
        gzip.decompress((FASHION / f"{stem}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = np.frombuffer(gzip.decompress((FASHION / f"{stem}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    images = []
    for number, picture in enumerate(pixels.reshape(-1, 28, 28)):
        Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
        images.append({"bytes": file.getvalue(), "path": f"{number:05}.png"})
    return images, np.array(GARMENTS)[labels]


def _read_whole(data: Path, name: str, part: str) -> tuple[list[dict], np.ndarray]:
    if name == "fashion":
        return _fashion(part)
    table = pq.read_table(data / f"{name}{part and '-'}{part}.parquet")
    return table["image"].to_pylist(), np.array(table["label"].to_pylist())


@cache
def _read(data: Path, name: str, part: str = "") -> tuple[list[dict], np.ndarray]:
    images, labels = _read_whole(data, name, part)
    if part:
        most = sum(LONG_TAILS[name][:2]) if part == "train" else TEST_IMAGES // len(set(labels))
        rows = np.flatnonzero(rank_in_class(labels, np.arange(len(labels))) < most)
        images, labels = [images[row] for row in rows], labels[rows]
    return images, labels


def _write(
    folder: Path, images: list[dict], labels: np.ndarray, rows: np.ndarray, *, hide: bool = False
) -> pandas.Series:
    """Class folders, or one folder with names that hide the class. Returns each path's label."""
    paths = [
        f"{place:06}{Path(images[row]['path']).suffix}" if hide else f"{labels[row]}/{images[row]['path']}"
        for place, row in enumerate(rows)
    ]
    for path, row in zip(paths, rows, strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(images[row]["bytes"])
    return pandas.Series(labels[rows], [f"{folder.name}/{path}" for path in paths])


def write_task(data: Path, name: str, out: Path, seed: int, unknown: bool) -> pandas.Series:
    """With `unknown`, classes that make up about a third of the pool lose their labels. Returns the pool's truth."""
    rules, random = runpy.run_path(str(data / "make_task")), np.random.default_rng(seed)
    images, labels = test_images, test_labels = _read(data, name, "train" if name in LONG_TAILS else "")
    if name in LONG_TAILS:
        rules["LONG_TAILS"].update(LONG_TAILS)
        test_images, test_labels = _read(data, name, "test")
        (labeled, pool), test = rules["benchmark_split"](name, labels, "shuffled", random), range(len(test_labels))
    elif name in rules["NATURAL"]:
        labeled, pool, test = map(np.array, rules["natural_split"](labels, "shuffled", random))
        test = test[rank_in_class(labels[test], np.arange(len(test))) < TEST_IMAGES // len(set(labels))]
    else:
        labeled, pool, test = rules["field_split"](labels, rules["bursts_of"](name, labels), "shuffled", random)
    labeled, pool = np.array(labeled), random.permutation(pool)[:POOL]
    if unknown:
        shares = pandas.Series(labels[pool]).value_counts(normalize=True).sample(frac=1, random_state=seed).cumsum()
        labeled = labeled[~np.isin(labels[labeled], shares.index[: (shares[:-3] - 1 / 3).abs().argmin() + 1])]
    else:
        _write(out / "test", test_images, test_labels, np.array(test))
    _write(out / "labeled", images, labels, labeled)
    return _write(out / "pool", images, labels, pool, hide=True)


def write_large_task(data: Path, name: str, out: Path, seed: int, size: int) -> pandas.Series:
    """Long-tailed labels, and a pool of `size` of the other training images, drawn at random."""
    images, labels = _read_whole(data, name, "train")
    largest, _, ratio = LONG_TAILS[name]
    labeled = long_tail_split(np.unique(labels, return_inverse=True)[1], n1=largest, ratio=ratio, seed=seed).labeled
    others = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(labels)), labeled))
    _write(out / "labeled", images, labels, labeled)
    return _write(out / "pool", images, labels, others[:size], hide=True)

"""A whole data set, from wherever `--data` points, and cutting it to a cell."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwise.bench.archives import imagenet127, layout_of, nearby_files, official_files, read_official
from tailwise.bench.cells import Cell
from tailwise.bench.download import download
from tailwise.core.errors import UserError
from tailwise.core.files import existing
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset, gather
from tailwise.data.decode import content_keys
from tailwise.data.labels import some
from tailwise.data.listing import list_images, list_labeled
from tailwise.data.splits import LabeledAndPool, long_tail_split, share_split
from tailwise.data.tables import TABLE_SUFFIXES
from tailwise.learners.reading import labels_of
from tailwise.stats.splits import Labels, Split

CLASSES = {"cifar10": 10, "cifar100": 100, "stl10": 10, "imagenet127": 127}
# Training images and test images of each class, and unlabeled images.
DOWNLOAD_SIZES = {"cifar10": (5000, 1000, 0), "cifar100": (500, 100, 0), "stl10": (500, 800, 100_000)}
LABELED_SHARE = 0.1  # of a set that keeps its own imbalance
VALIDATION_FOLDS = 10  # one is set aside. The DASO paper takes as many, and every cell of the paper fits in the rest
_PARTS = {"train": ("train",), "test": ("test", "validation", "val"), "unlabeled": ("unlabeled",)}
_DIGEST_SAMPLE = 200


class Cut(NamedTuple):
    dataset: Dataset  # its `val` is the test set; its pool's true labels are for diagnostics alone
    rows: dict[str, np.ndarray]  # the labeled and pool rows in the corpus


@dataclass(frozen=True, eq=False)
class Corpus:
    classes: list[str]
    train: Catalog
    test: Catalog
    unlabeled: Catalog  # STL-10's pool
    whole: "Corpus | None" = None  # the set that this one was taken from, if its `test` is a validation set
    whole_rows: np.ndarray | None = None  # of its training images there

    @cached_property
    def labels(self) -> np.ndarray:
        return indices(self.train.labels, self.classes)

    @cached_property
    def digest(self) -> str:
        """Tells copies of a set apart, by every label and a sample of the images."""
        digest = hashlib.sha256()
        for part in (self.train, self.test, self.unlabeled):
            sample = part.take(digest_rows(len(part)))
            digest.update(ascii(part.labels).encode() + content_keys(sample).tobytes())
        return f"{len(self.train):,} training and {len(self.test):,} test images ({digest.hexdigest()[:10]})"

    @cached_property
    def for_validation(self) -> "Corpus":
        """A tenth of the training images, with whole groups, in place of the test set. No seed moves it."""
        labels = Labels.of(self.labels, self.train.group_numbers(), num_classes=len(self.classes))
        aside = np.isin(np.arange(len(labels)), Split.draw(labels, 0, VALIDATION_FOLDS).held_out(0))
        if not aside.any():
            raise UserError("There are too few training images, or groups, to set some aside for --validation.")
        train, validation = self.train.take(~aside), self.train.take(aside)
        return type(self)(self.classes, train, validation, self.unlabeled, self, np.flatnonzero(~aside))

    def cut(self, cell: Cell, seed: int | None) -> Cut:
        if cell.unknown > len(self.classes) - 2 or cell.missing >= len(self.classes) - cell.unknown:
            raise UserError(f"{cell.name} leaves too few of the {len(self.classes)} classes.")
        labeled, pool = self._draw(cell, seed) if cell.n1 else share_split(self.labels, LABELED_SHARE, seed)
        drawn = np.random.default_rng((seed or 0, 1)).permutation(len(self.classes))
        unknown, missing = drawn[: cell.unknown], drawn[cell.unknown :][: cell.missing]
        # In file order, as a Parquet file is read a row group at a time.
        labeled = np.sort(labeled[~np.isin(self.labels[labeled], unknown)])
        pool = np.sort(pool[~np.isin(self.labels[pool], missing)])
        own_pool = bool(cell.n1 and not cell.m1)
        classes = [name for number, name in enumerate(self.classes) if number not in unknown]
        train, test = self.train.take(labeled), self.test.take(indices(self.test.labels, classes) >= 0)
        unlabeled = self.unlabeled if own_pool else self.train.take(pool)
        if not len(unlabeled) or not len(test):
            raise UserError(f"{cell.name} leaves no images for the {'test set' if len(unlabeled) else 'pool'}.")
        dataset = Dataset(
            classes, train, indices(train.labels, classes), unlabeled, test, indices(test.labels, classes)
        )
        if self.whole_rows is not None:
            labeled, pool = self.whole_rows[labeled], self.whole_rows[pool]
        return Cut(dataset, {"labeled": labeled, "pool": np.arange(len(unlabeled)) if own_pool else pool})

    def _draw(self, cell: Cell, seed: int | None) -> LabeledAndPool:
        try:
            return long_tail_split(
                self.labels,
                n1=cell.n1,
                m1=cell.m1,
                ratio=cell.ratio,
                pool=cell.pool,
                pool_ratio=cell.pool_ratio,
                seed=seed,
                classes=self.classes,
                ranked_by=np.bincount(self.whole.labels) if self.whole else None,  # so that the same classes are rare
            )
        except UserError as error:
            raise UserError(f"{error}{' --validation has set a tenth of them aside.' * bool(self.whole)}") from None


def digest_rows(count: int) -> range:
    """Those whose images enter a corpus's digest."""
    return range(0, count, max(1, count // _DIGEST_SAMPLE))[:_DIGEST_SAMPLE]


def indices(labels: list[str], classes: list[str]) -> np.ndarray:
    """-1 for a label that is none of the classes."""
    number = {name: index for index, name in enumerate(classes)}
    return np.array([number.get(label, -1) for label in labels], np.int64)


class Outline(Corpus):
    """A public set's class sizes without its images: enough to check a cell before anything is downloaded."""

    digest = ""

    @classmethod
    def of(cls, dataset: str) -> "Outline":
        classes = [str(number) for number in range(CLASSES[dataset])]
        train_each, test_each, pool = DOWNLOAD_SIZES[dataset]
        parts = (classes * train_each, classes * test_each, [""] * pool)
        train, test, unlabeled = (Catalog.of(None, range(len(labels)), "", labels=labels) for labels in parts)
        return cls(classes, train, test, unlabeled)


def outline_or_corpus(dataset: str, size: int, data: Path | None) -> Corpus:
    return Outline.of(dataset) if data is None and dataset in DOWNLOAD_SIZES else load_corpus(dataset, size, data)


def load_corpus(dataset: str, size: int, data: Path | None) -> Corpus:
    data = download(dataset) if data is None else existing(data)
    if dataset not in CLASSES:
        return _own_corpus(dataset, data)
    parts, layout = _listed_parts(dataset, data), layout_of(dataset, size)
    assert layout is not None
    if "train" not in parts and (sources := official_files(layout, nearby_files(data))):
        parts = read_official(layout, sources)
    if missing := [part for part in layout.parts if part not in parts]:
        raise UserError(
            f"{data} has no {missing[0]} part of {dataset}. Give a folder that holds its official archive, packed or "
            f"not, or Parquet files such as {dataset}-{missing[0]}.parquet or {missing[0]}-00000-of-00001.parquet."
        )
    classes = sorted(set(parts["train"].labels))
    if len(classes) != CLASSES[dataset] or not set(parts["test"].labels) <= set(classes):
        raise UserError(f"{data} is not {dataset}, which has {CLASSES[dataset]} classes: it has {some(classes, 5)}.")
    return Corpus(classes, parts["train"], parts["test"], parts.get("unlabeled", Catalog()))


def _listed_parts(dataset: str, data: Path) -> dict[str, Catalog]:
    """Parts that are Parquet files or folders of classes. Those that carry the set's name come first."""
    root = data / dataset if (data / dataset).is_dir() else data
    parts = {}
    tables = [path for depth in ("", "*/", "*/*/") for path in sorted(root.glob(f"{depth}[!.]*.parquet"))]
    for part, words in _PARTS.items():
        # ImageNet's own test images have no labels.
        for word in words[1:] if (dataset, part) == ("imagenet127", "test") else words:
            named = [path for path in tables if re.fullmatch(rf"{dataset}-{word}(-\d.*)?", path.stem, re.IGNORECASE)]
            plain = [path for path in tables if re.fullmatch(rf"{word}(-\d.*)?", path.stem)]
            if sources := named or plain or [root / word] * (root / word).is_dir():
                if len({path.parent for path in sources}) > 1:
                    raise UserError(f"{data} holds several sets' {word} files. Point --data at the folder of one.")
                parts[part] = _list(dataset, sources, labeled=part != "unlabeled")
                break
        if not parts:  # with no training part, a folder called test is a class
            break
    return parts


def _list(dataset: str, sources: list[Path], labeled: bool) -> Catalog:
    if not labeled:
        return Catalog.concat(map(list_images, sources))
    catalog = list_labeled(sources, check_labels=dataset not in CLASSES)
    if dataset == "imagenet127":
        merged, synsets = imagenet127(), catalog.labels
        if sources[0].is_file() and synsets[0] not in merged:  # Hugging Face numbers the synsets in sorted order
            import pyarrow.parquet as pq

            by_number = dict(enumerate(sorted(merged)))
            synsets = [
                by_number.get(n, n) for path in sources for n in pq.read_table(path, columns=["label"])[0].to_pylist()
            ]
        if foreign := sorted(map(str, set(synsets) - merged.keys())):
            raise UserError(f"{sources[0]} has classes that are no ILSVRC-2012 synsets: {some(foreign, 5)}.")
        catalog.labels = [merged[synset] for synset in synsets]
    return catalog


def _own_corpus(dataset: str, data: Path) -> Corpus:
    """Any labeled images, without duplicates and leaks, as `fit` would take them."""
    parts = _listed_parts(dataset, data) if data.is_dir() else {}
    if "train" not in parts:
        inside = [data / f"{dataset}{suffix}" for suffix in ("", *TABLE_SUFFIXES)] if data.is_dir() else []
        parts = {"train": list_labeled(next((path for path in inside if path.exists()), data))}
    found = gather(parts["train"], val=parts.get("test"))
    if found.val is not None:
        return Corpus(found.classes, found.labeled, found.val, Catalog())
    # No seed moves the test set, so that all runs share it. A class that is all in one group is trained on.
    held_out = np.isin(np.arange(len(found.labels)), Split.draw(labels_of(found), seed=0).held_out(0))
    if not held_out.any():
        raise UserError(f"{data} has too few images, or groups, to hold some out. Give it train and test subfolders.")
    return Corpus(found.classes, found.labeled.take(~held_out), found.labeled.take(held_out), Catalog())

"""The official files of CIFAR, STL-10 and Downsampled ImageNet, packed or unpacked, converted once into the cache."""

import csv
import hashlib
import io
import os
import pickle
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
from filelock import FileLock

from tailwise.bench.download import datasets_dir
from tailwise.core.errors import UserError
from tailwise.core.files import read_json, write_json
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog

VERSION = 1
SEARCH_DEPTH = 3
_STL_CHUNK = 1000  # images


class ArchiveLayout(NamedTuple):
    archives: str  # a pattern for the names of its packed files
    side: int
    parts: dict[str, list[str]]  # the files of each part, in order
    labels: str = ""  # their key in a batch
    notes: tuple[str, ...] = ()  # other files that it needs


def layout_of(dataset: str, size: int) -> ArchiveLayout | None:
    side = 32 if size <= 32 else 64
    return {
        "cifar10": ArchiveLayout(
            r"cifar-10-python\.tar(\.gz)?",
            32,
            {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]},
            "labels",
            ("batches.meta",),
        ),
        "cifar100": ArchiveLayout(
            r"cifar-100-python\.tar(\.gz)?", 32, {"train": ["train"], "test": ["test"]}, "fine_labels", ("meta",)
        ),
        "stl10": ArchiveLayout(
            r"stl10_binary\.tar(\.gz)?",
            96,
            {part: [f"{part}_X.bin"] for part in ("train", "test", "unlabeled")},
            notes=("train_y.bin", "test_y.bin", "class_names.txt"),
        ),
        "imagenet127": ArchiveLayout(
            rf"imagenet{side}_(train|val).*\.zip",
            side,
            {"train": [f"train_data_batch_{n}" for n in range(1, 11)], "test": ["val_data"]},
            "labels",
        ),
    }.get(dataset)


@cache
def imagenet127() -> dict[str, str]:
    """Each ILSVRC-2012 synset's merged class, in the label order of Downsampled ImageNet."""
    text = files("tailwise.bench").joinpath("imagenet127.csv").read_text(encoding="utf-8")
    return {row["wnid"]: row["class_wnid"] for row in csv.DictReader(text.splitlines())}


def nearby_files(path: Path) -> list[Path]:
    """The file itself, or those in the top levels of a folder."""
    found = [] if path.is_dir() else [path]
    for folder, folders, names in os.walk(path):
        deep = len(Path(folder).relative_to(path).parts) + 1 >= SEARCH_DEPTH
        folders[:] = [] if deep else [name for name in folders if not name.startswith(".")]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(found)


def official_files(layout: ArchiveLayout, candidates: list[Path]) -> list[Path]:
    """The layout's archives, or else its unpacked files."""
    packed = [path for path in candidates if re.fullmatch(layout.archives, path.name, re.IGNORECASE)]
    loose = [path for path in candidates if _member(path.name) in _wanted(layout)]
    # Both sizes of ImageNet unpack to the same names.
    other_size = re.compile(rf"imagenet{96 - layout.side}", re.IGNORECASE)
    return packed or [path for path in loose if not other_size.match(path.parent.name)]


def read_official(layout: ArchiveLayout, sources: list[Path]) -> dict[str, Catalog]:
    """The parts, `train` and `test` at least, over memory-mapped pixels."""
    stamps = [VERSION, *((str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in sources)]
    folder = datasets_dir() / hashlib.sha256(ascii([layout, stamps]).encode()).hexdigest()[:16]
    with FileLock(f"{folder}.lock"):
        if not (folder / "labels.json").exists():
            log.info("Unpacking %s into %s.", sources[0], folder)
            folder.mkdir(exist_ok=True)
            try:
                write_json(folder / "labels.json", _convert(layout, sources, folder))
            except UserError:
                raise
            except _DAMAGE as error:
                raise UserError(f"{sources[0]} is damaged, or is not in the official layout: {error}") from error
    labels = read_json(folder / "labels.json")

    def catalog(name: str) -> Catalog:
        pixels = np.memmap(folder / name, np.uint8, "r").reshape(-1, layout.side, layout.side, 3)
        return Catalog.from_memory(pixels, labels.get(name))

    return {part: Catalog.concat(map(catalog, names)) for part, names in layout.parts.items()}


_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    pickle.PickleError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
)


def _convert(layout: ArchiveLayout, sources: list[Path], folder: Path) -> dict[str, list[str]]:
    """Write each file's pixels as raw RGB, and return its class names by row."""
    numbers: dict[str, Any] = {}
    notes: dict[str, bytes] = {}
    seen = set()
    for name, file in _members(sources, _wanted(layout)):
        seen.add(name)
        if name in layout.notes:
            notes[name] = file.read()
            continue
        with (folder / name).open("wb") as out:
            if layout.labels:
                batch = _load_batch(file)
                pixels = np.asarray(batch["data"], np.uint8).reshape(
                    len(batch[layout.labels]), 3, layout.side, layout.side
                )
                out.write(pixels.transpose(0, 2, 3, 1).tobytes())
                numbers[name] = np.asarray(batch[layout.labels])
            else:  # STL-10 stores each colour plane column by column
                while chunk := file.read(_STL_CHUNK * 3 * layout.side**2):
                    pixels = np.frombuffer(chunk, np.uint8).reshape(-1, 3, layout.side, layout.side)
                    out.write(pixels.transpose(0, 3, 2, 1).tobytes())
    if missing := sorted(_wanted(layout) - seen):
        raise UserError(f"The data set at {sources[0].parent} is incomplete: it lacks {', '.join(missing)}.")
    if not layout.labels:
        numbers = {f"{part}_X.bin": np.frombuffer(notes[f"{part}_y.bin"], np.uint8) for part in ("train", "test")}
        classes = dict(enumerate(notes["class_names.txt"].decode().split(), 1))
    elif notes:
        meta = _load_batch(io.BytesIO(notes[layout.notes[0]]))
        classes = dict(enumerate(meta[f"{layout.labels[:-1]}_names"]))
    else:
        classes = dict(enumerate(imagenet127().values(), 1))
    for name, values in numbers.items():
        if len(values) * 3 * layout.side**2 != (folder / name).stat().st_size:
            raise ValueError(f"{name} does not hold one image for each label")
    return {name: [classes[number] for number in values.tolist()] for name, values in numbers.items()}


def _wanted(layout: ArchiveLayout) -> set[str]:
    return {*layout.notes, *(name for names in layout.parts.values() for name in names)}


def _member(path: str) -> str:
    return PurePosixPath(path).name.removesuffix(".npz")


def _members(sources: list[Path], wanted: set[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """Archives are read, never extracted, so the paths inside them decide nothing."""
    for source in sources:
        if _member(source.name) in wanted:
            with source.open("rb") as loose:
                yield _member(source.name), loose
        elif source.suffix.lower() == ".zip":
            with zipfile.ZipFile(source) as zipped:
                for name in zipped.namelist():
                    if _member(name) in wanted and not name.endswith("/"):
                        with zipped.open(name) as member:
                            yield _member(name), member
        else:
            with tarfile.open(source) as tar:
                for entry in tar:
                    if entry.isfile() and _member(entry.name) in wanted and (file := tar.extractfile(entry)):
                        yield _member(entry.name), file


def _load_batch(file: IO[bytes]) -> Any:
    """A batch is a pickled dictionary or, for ImageNet, also an .npz file."""
    data = io.BytesIO(file.read())
    if data.getvalue().startswith(b"PK"):
        with np.load(data, allow_pickle=False) as arrays:
            return {name: arrays[name] for name in ("data", "labels")}
    return _ArrayUnpickler(data, encoding="latin1").load()


class _Array:
    """Stands in for a NumPy array or its dtype while a pickle is read, so that the file runs none of NumPy's code."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def build(self) -> np.ndarray:
        _, shape, dtype, by_column, raw = self.state  # type: ignore[misc]
        raw = raw.encode("latin1") if isinstance(raw, str) else raw  # Python 2 had no bytes type
        values = np.frombuffer(raw, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1]))
        return values.reshape(shape, order="F" if by_column else "C")


class _ArrayUnpickler(pickle.Unpickler):
    """Reads plain values and numeric arrays, and refuses every other object."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Array
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, encoding: text
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, and only arrays are read")

    def load(self) -> dict[str, Any]:
        return {
            key: value.build() if isinstance(value, _Array) else value for key, value in dict(super().load()).items()
        }

"""A folder for each predicted class, made of links or copies. No original is moved, changed or lost."""

import hashlib
import io
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from tailwise.core.errors import UserError
from tailwise.core.files import read_json, write_json
from tailwise.core.outputs import hidden_beside
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.folders import SYSTEM_NAMES
from tailwise.data.labels import UNSURE
from tailwise.data.origins import Memory

NOTE_VERSION = 1
SURE = 0.8  # where no --precision sets the limits: below this confidence, more than one guess in five is wrong
_NAME_BYTES = 200  # file systems take 255, and a number may be added
# What Windows forbids in a name, and what would hide it or lead out of the folder.
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.IGNORECASE)


@dataclass(frozen=True)
class SortedFolder:
    """Leave to fill one folder. `claim` gives it."""

    path: Path
    catalog: Catalog

    @classmethod
    def claim(cls, path: Path, catalog: Catalog, table: Path, *, force: bool) -> "SortedFolder":
        """The rule for files holds for the folder too. Call it before any long work."""
        real = path.resolve()
        if any(isinstance(origin, Memory) for origin in catalog.origins):
            raise UserError("--sort-into needs files, and these images are in memory.")
        if real.exists() and not real.is_dir():
            raise UserError(f"--sort-into takes a folder, and {path} is a file.")
        inputs = [Path(source).resolve() for source in set(catalog.sources) if source]
        folders = {os.path.dirname(catalog.address(row) or "") for row in range(len(catalog))}  # noqa: PTH120
        places = [table.resolve(), Path.cwd(), *inputs, *(Path(folder).resolve() for folder in folders)]
        if any(place.is_relative_to(real) for place in places) or any(map(real.is_relative_to, inputs)):
            raise UserError(f"--sort-into needs a folder of its own, apart from the images and --out. {path} is not.")
        if not force and not _is_replaceable(real):
            raise UserError(
                f"{path} holds files that `tailwise predict` did not put there, that were moved or changed since, or "
                "whose originals are gone. Sort into another folder, or add --force (in Python, force=True), which "
                "keeps this one under another name."
            )
        return cls(real, catalog)

    def fill(self, rows: Iterable[dict[str, str]]) -> None:
        """`rows` are the predictions, one for each row of the catalog. The folder appears only once it is whole."""
        partial, originals, names, unsure = hidden_beside(self.path, "-partial"), set(), set[str](), 0
        paths = self.catalog.names_from_top()
        shutil.rmtree(partial, ignore_errors=True)  # left by a kill
        partial.mkdir(parents=True)
        with progress("Sorting", len(self.catalog)) as bar:
            for number, row in enumerate(rows):
                address = self.catalog.address(number)
                if not row["error"] and address not in originals:
                    originals.add(address)
                    is_sure = _is_sure(row)
                    folder = Path("" if is_sure else UNSURE, _safe(row["label"]))
                    self._place(number, partial / _unused(folder / self._file_name(number, paths[number]), names))
                    unsure += not is_sure
                bar.update()
        self._clear()
        files = sorted({re.sub(r"(?i)(?<=\.parquet)#\d+$", "", address or "") for address in originals})
        note = {"version": NOTE_VERSION, "kind": "sort", "contents": _contents(partial), "originals": files}
        write_json(hidden_beside(self.path), note)
        partial.rename(self.path)
        log.info(
            "Sorted %s images into %s, %s of them under %s.", f"{len(originals):,}", self.path, f"{unsure:,}", UNSURE
        )

    def _file_name(self, row: int, path: str) -> str:
        """With its folders in it, as cameras reuse names."""
        name = "_".join(part for part in path.split("/") if part not in ("", ".", ".."))
        if self.catalog.path(row) is None and "#" in name:  # a row of a Parquet file
            with suppress(OSError), Image.open(io.BytesIO(self.catalog.read(row))) as image:
                name += f".{image.format}".lower()
        return _safe(name)

    def _place(self, row: int, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if (original := self.catalog.path(row)) is None:
            target.write_bytes(self.catalog.read(row))
            return
        try:  # a hard link takes no room, opens in any program, and can be dragged to another folder
            os.link(original.resolve(), target)
        except OSError:  # another drive, or one that has no links
            shutil.copy2(original, target)

    def _clear(self) -> None:
        if _is_replaceable(self.path):
            shutil.rmtree(self.path, ignore_errors=True)
        if self.path.exists():
            names = (self.path.with_name(f"{self.path.name}-{number}") for number in itertools.count(2))
            kept = self.path.rename(next(name for name in names if not os.path.lexists(name)))
            log.warning("What was in %s is kept as %s.", self.path, kept)


def _is_sure(row: dict[str, str]) -> bool:
    if "accepted" in row:
        return row["accepted"] == "true"
    return row["unfamiliar"] != "true" and float(row["confidence"]) >= SURE


def _safe(name: str) -> str:
    while len(os.fsencode(name)) > _NAME_BYTES:
        name = name[1:]
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


def _unused(path: Path, taken: set[str]) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    free = next(name for name in itertools.chain([path], numbered) if str(name).casefold() not in taken)
    taken.add(str(free).casefold())
    return free


def _is_replaceable(folder: Path) -> bool:
    """Whether deleting it loses nothing. Once an original is gone, its link is the only copy."""
    if next(_files(folder), None) is None:
        return True
    try:
        note = read_json(hidden_beside(folder))
        is_ours = (note["version"], note["kind"], note["contents"]) == (NOTE_VERSION, "sort", _contents(folder))
        return is_ours and all(map(os.path.exists, note["originals"]))
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _contents(folder: Path) -> str:
    stamps = sorted((path.relative_to(folder).as_posix(), path.lstat().st_mtime_ns) for path in _files(folder))
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    """But for those that a file manager leaves just by looking."""
    for top, folders, names in os.walk(folder):
        links = [name for name in folders if Path(top, name).is_symlink()]
        yield from (Path(top, name) for name in names + links if name not in SYSTEM_NAMES and name != ".DS_Store")

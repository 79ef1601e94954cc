"""A list of images with their labels, before any of them is read."""

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.data.limits import UnreadableImage
from tailwise.data.origins import Files, Memory, Origin
from tailwise.data.reading import Reading

_BLANKS = {"labels": "", "groups": "", "active": False, "draws": None, "hows": None, "held_out": False, "lines": 0}
_COLUMNS = ("names", *_BLANKS, "sources", "origins", "locations")
_FROM_ABOVE = re.compile(r"/|[A-Za-z]:/|\.\./")  # how a path starts that spells out the folders above an image


@dataclass(eq=False, repr=False)
class Catalog:
    """One row per image, held as columns."""

    names: list[str] = field(default_factory=list)  # relative to what the user gave, with forward slashes
    labels: list[str] = field(default_factory=list)  # "" is unlabeled
    groups: list[str] = field(default_factory=list)  # "" is none
    active: list[bool] = field(default_factory=list)  # from `suggest`, `audit` or `label`, so no i.i.d. sample
    draws: list[tuple[str, str] | None] = field(default_factory=list)  # an audit's `chance` and `draw` cells
    hows: list[str | None] = field(default_factory=list)  # a `How`, in the rows of the labeling page
    held_out: list[bool] = field(default_factory=list)  # by a `split` column or a test folder
    sources: list[str] = field(default_factory=list)  # the folder or table, as the user wrote it
    lines: list[int] = field(default_factory=list)  # the row that a spreadsheet shows; 0 outside tables
    origins: list[Origin] = field(default_factory=list)
    locations: list[Any] = field(default_factory=list)  # what the origin finds the image by
    table_columns: dict[str, list[str]] = field(default_factory=dict)  # what else a table of images says, by heading
    readings: list[Reading] = field(default_factory=list)  # how each source was read
    ignored: Counter[str] = field(default_factory=Counter)  # what the listing passed over, by kind
    keys: np.ndarray | None = None  # content hashes, once `content_keys` has read the files

    @classmethod
    def of(cls, origin: Origin | None, locations: Sequence[Any], source: str, **columns: list[Any]) -> "Catalog":
        """Rows with one origin, unless `origins` is given. Columns that are not given stay blank."""
        blank = _BLANKS | {"sources": source, "origins": origin}
        filled: dict[str, Any] = {name: [value] * len(locations) for name, value in blank.items()} | columns
        if "names" not in filled:
            filled["names"] = [str(location) for location in locations]
        return cls(locations=list(locations), **filled)

    @classmethod
    def from_memory(cls, images: Any, labels: Iterable[object] | None = None) -> "Catalog":
        """PIL images, arrays or encoded bytes, named by position."""
        columns = {} if labels is None else {"labels": [str(label) for label in labels]}
        return cls.of(Memory(images), range(len(images)), "", **columns)

    @classmethod
    def concat(cls, catalogs: Iterable["Catalog"]) -> "Catalog":
        parts = list(catalogs)
        columns: dict[str, Any] = {
            name: list(itertools.chain.from_iterable(getattr(part, name) for part in parts)) for name in _COLUMNS
        }
        keys = [part.keys for part in parts if part.keys is not None]
        hashed = keys and sum(map(len, keys)) == len(columns["names"])
        ignored = sum((part.ignored for part in parts), Counter[str]())
        columns["readings"] = [reading for part in parts for reading in part.readings]
        columns["table_columns"] = {
            heading: [cell for part in parts for cell in part.table_columns.get(heading) or [""] * len(part)]
            for heading in dict.fromkeys(heading for part in parts for heading in part.table_columns)
        }
        return cls(**columns, ignored=ignored, keys=np.concatenate(keys) if hashed else None)

    def group_numbers(self) -> np.ndarray:
        """Equal numbers for the images of one group, and -1 for those with none."""
        names = np.array(self.groups, dtype=str)
        return np.where(names == "", -1, np.unique(names, return_inverse=True)[1])

    def take(self, rows: Sequence[int] | np.ndarray) -> "Catalog":
        """The given rows, as numbers or as a mask."""
        array = np.asarray(rows)
        index = np.flatnonzero(array) if array.dtype == bool else array.astype(np.int64)
        numbers = index.tolist()
        columns: dict[str, Any] = {name: list(map(getattr(self, name).__getitem__, numbers)) for name in _COLUMNS}
        columns["table_columns"] = {
            heading: list(map(cells.__getitem__, numbers)) for heading, cells in self.table_columns.items()
        }
        return Catalog(**columns, keys=None if self.keys is None else self.keys[index])

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Catalog of {len(self):,} images>"

    def read(self, row: int) -> bytes:
        """The image's bytes, or UnreadableImage with the reason."""
        try:
            data = self.origins[row].read(self.locations[row])
        except FileNotFoundError:
            raise UnreadableImage("the file is missing") from None
        except UnreadableImage:
            raise
        except (OSError, ValueError) as error:
            raise UnreadableImage(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
        if not data:
            raise UnreadableImage("the file is empty")
        return data

    def path(self, row: int) -> Path | None:
        """The image's own file, if it has one."""
        origin = self.origins[row]
        return Path(origin.address(self.locations[row])) if isinstance(origin, Files) else None

    def address(self, row: int) -> str | None:
        """Absolute text that `list_images` finds the image by, also inside a Parquet file. None in memory."""
        return self.origins[row].address(self.locations[row])

    def stamp(self, row: int) -> str:
        """Text that changes when the image is replaced, found without reading a file."""
        try:
            return self.origins[row].stamp(self.locations[row])
        except (OSError, ValueError):
            return "missing"

    def reference(self, row: int, folder: Path) -> str:
        """The `path` cell for this image in a table that is saved in `folder`."""
        return self.references(folder)(row)

    def references(self, folder: Path) -> Callable[[int], str]:
        """`reference` for many rows, which works out the way to each of their folders once."""
        start = folder.resolve()

        @functools.cache
        def way_to(place: str) -> Path:
            is_other_drive = Path(place).anchor != start.anchor  # which has no relative path
            return Path(place if is_other_drive else os.path.relpath(place, start))

        def reference(row: int) -> str:
            if (address := self.address(row)) is None:
                return self.names[row]
            place, name = os.path.split(address)
            return f"{way_to(place).as_posix()}/{name}".removeprefix("./")

        return reference

    def names_from_top(self) -> list[str]:
        """The names that folder levels are counted in. Those that spell out the way start where the images part."""
        if not any(map(_FROM_ABOVE.match, self.names)):
            return self.names
        places = [
            os.path.normpath(self.address(row) or name).replace(os.sep, "/") for row, name in enumerate(self.names)
        ]
        shared = os.path.commonprefix(places).rfind("/") + 1  # noqa: RUF071 - it is cut back to a whole folder
        return [place[shared:] for place in places]

    def with_short_names(self) -> "Catalog":
        """Absolute paths cut to the endings that tell them apart, as a run's files are passed on to other people."""
        places = {source: os.path.abspath(source) for source in set(self.sources) if source}  # noqa: PTH100
        endings = _distinct_endings(places.values())
        sources = {source: endings[place] for source, place in places.items() if Path(source).is_absolute()}
        long = (row for row, name in enumerate(self.names) if _FROM_ABOVE.match(name))
        addresses = {row: os.path.normpath(self.address(row) or self.names[row]) for row in long}
        endings = _distinct_endings(addresses.values())
        return replace(
            self,
            names=[endings[addresses[row]] if row in addresses else name for row, name in enumerate(self.names)],
            sources=[sources.get(source, source) for source in self.sources],
        )

    def where(self, row: int) -> str:
        """The row, in the words of a message."""
        source, name = self.sources[row], self.names[row]
        if self.lines[row]:
            return f"{source} row {self.lines[row]} ({name})"
        if source:
            return f"{source.rstrip('/')}/{name}"
        return f"image {name}" if isinstance(self.origins[row], Memory) else name


def _distinct_endings(paths: Iterable[str]) -> dict[str, str]:
    """For each path, its last part, with as few folders before it as set it apart from the others."""
    endings: dict[str, str] = {}
    alike, depth = set(paths), 0
    while alike:
        depth += 1
        endings |= {path: "/".join(path.split(os.sep)[-depth:]) for path in alike}  # noqa: PTH206
        uses = Counter(endings[path] for path in alike)
        alike = {path for path in alike if uses[endings[path]] > 1}
    return endings

"""Finding the images that a table's paths mean, whichever computer or tool wrote them."""

import functools
import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from tailwise.data.folders import list_folder
from tailwise.data.formats import IMAGE_SUFFIXES
from tailwise.data.headings import is_image_name
from tailwise.data.origins import PARQUET_ROW, Files, Origin, ParquetImages

_Ending = tuple[str, ...]  # the last folders of a path


class Finder:
    """Finds one image by its whole path."""

    def __init__(self, folder: Path) -> None:
        self.files = Files(folder)
        self._parquet = functools.cache(ParquetImages)

    def find(self, written: str) -> tuple[Origin, Any] | None:
        for spelling in self._spellings(written):
            if os.path.isfile(self.files.address(spelling)):  # noqa: PTH113
                return self.files, spelling
            inside = PARQUET_ROW.fullmatch(self.files.address(spelling))
            if inside and Path(inside[1]).is_file() and int(inside[2]) < len(self._parquet(Path(inside[1]))):
                return self._parquet(Path(inside[1])), int(inside[2])
        return None

    @staticmethod
    def _spellings(written: str) -> Iterator[str]:
        yield written
        plain = written.strip().replace("\\", "/")
        yield from (plain, unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain))


class Located:
    """The image of each written path: where the path leads, or else the one under `images` whose path ends like it.

    A row that is `missing` or `ambiguous` keeps its path as it was written.
    """

    def __init__(self, written: Sequence[str], beside: Path, images: Path | None) -> None:
        self.folder = images or beside  # that the images were found under
        self._was_told = images is not None
        self._root, self._beside = Finder(self.folder), Finder(beside)
        self._paths = [_from_url(path) if "?" in path or "%" in path or "://" in path else path for path in written]
        self._paths = [path.replace("\\", "/") for path in self._paths]
        self.names = self._paths.copy()
        self.origins: list[Origin] = [self._root.files] * len(written)
        self.ambiguous: dict[int, Sequence[str]] = {}  # the files that fit each such row
        self.elsewhere: dict[int, str] = {}  # for a missing row, a file of its name that its folders speak against
        self.shared: list[int] = []  # two rows that name different folders, and that only one file fits
        self._claims: dict[str, float] = {}  # by folder under the root, the longest ending that led to it
        self._inside: dict[int, Any] = {}  # where an image is in a Parquet file

        by_folder = defaultdict(list)
        for row, path in enumerate(self._paths):
            by_folder[path[: path.rfind("/") + 1]].append(row)
        left = {folder: self._follow(folder, rows) for folder, rows in by_folder.items()}
        # Where its neighbours are there, a file is gone, and one of that name elsewhere is another picture.
        moved = {at: rows for at, rows in left.items() if rows and (self._was_told or len(rows) == len(by_folder[at]))}
        left |= self._search(moved) if moved else {}
        unfound = sorted(row for rows in left.values() for row in rows)
        self.missing = [row for row in unfound if not self._find_as_written(row, written[row])]
        if moved:
            self._find_shared()
        if moved and not self._was_told and len(moved) == len(by_folder):
            shared_start = os.path.commonprefix(self.names)  # noqa: RUF071 - it is cut back to a whole folder
            self.folder /= shared_start[: shared_start.rfind("/") + 1]
        self.locations: list[Any] = self.names.copy()
        for row, location in self._inside.items():
            self.locations[row] = location

    def _follow(self, folder: str, rows: list[int]) -> list[int]:
        """Look where the paths lead. Returns the rows that are not there."""
        # With --images, a bare name says nothing of the table's own folder.
        for finder in (self._root, self._beside) if self._was_told and folder else (self._root,):
            if rows and (names := _files_in(finder.files.address(folder.lstrip()))):
                candidates = _Candidates((folder.lstrip() + name, name) for name in names)
                left = self._match(rows, len(folder), candidates, finder.files)
                if len(left) < len(rows):
                    with suppress(ValueError):  # on another drive
                        inside = Path(os.path.relpath(finder.files.address(folder), self._root.files.root)).as_posix()
                        self._claims["" if inside == "." else f"{inside}/"] = math.inf
                rows = left
        return [row for row in rows if "#" not in self._paths[row] or not self._find_as_written(row, self._paths[row])]

    def _search(self, by_folder: dict[str, list[int]]) -> dict[str, list[int]]:
        """Look among the folders that end most like each written one. Returns the rows that are not there."""
        index = _Index(self.folder)
        endings = {folder: index.longest_ending(folder) for folder in by_folder}
        claimed = {ending for ending in endings.values() if ending}
        for ending in claimed:
            for found in index.folders[ending]:
                self._claims[found] = max(self._claims.get(found, 0), len(ending))
        left = {}
        for folder, rows in by_folder.items():
            ending = endings[folder]
            left[folder] = self._match(rows, len(folder), index.candidates(ending), self._root.files)
            if len(ending) < len(_folders_of(folder)):
                left[folder] += self._take_back_doubtful(sorted(set(rows) - set(left[folder])), len(ending))
        return left

    def _take_back_doubtful(self, rows: list[int], matched: int) -> list[int]:
        """Of paths whose upper folders were not found. Cameras reuse file names, so a name alone proves little."""

        @functools.cache
        def is_doubtful(found: str) -> bool:
            is_contradicted = found.count("/") > matched
            return self._claims.get(found, 0) > matched or (is_contradicted and not self._was_told)

        doubtful = [row for row in rows if is_doubtful(self.names[row][: self.names[row].rfind("/") + 1])]
        doubtful = [row for row in doubtful if row not in self.ambiguous]
        for row in doubtful:
            self.elsewhere[row], self.names[row] = self.names[row], self._paths[row]
        return doubtful

    def _match(self, rows: list[int], name_start: int, candidates: "_Candidates", origin: Files) -> list[int]:
        left = []
        for row in rows:
            found = candidates.named(self._paths[row][name_start:])
            if len(found) == 1:
                self.names[row], self.origins[row] = found[0], origin
            elif found:
                self.ambiguous[row] = found
            else:
                left.append(row)
        return left

    def _find_as_written(self, row: int, written: str) -> bool:
        """For rows of a Parquet file, names with a backslash in them, and bare names beside the table."""
        if found := self._root.find(written) or (self._was_told and self._beside.find(written)):
            self.origins[row], self._inside[row] = found
        return bool(found)

    def _find_shared(self) -> None:
        if len(set(self.names)) < len(set(self._paths)):
            first: dict[str, int] = {}
            for row, name in enumerate(self.names):
                other = first.setdefault(name, row)
                if other != row and _folders_of(self._paths[other]) != _folders_of(self._paths[row]):
                    self.shared = [other, row]
                    return


class _Candidates:
    """Files by name: as it is, or else whatever its case, accents, percent-encoding or lack of a suffix."""

    def __init__(self, paths_and_names: Iterable[tuple[str, str]]) -> None:
        self._exact: dict[str, tuple[str, ...]] = {}
        self._repeated = defaultdict(list)
        for path, name in paths_and_names:
            if name in self._exact:
                self._repeated[name].append(path)
            else:
                self._exact[name] = (path,)
        self._exact |= {name: (*self._exact[name], *paths) for name, paths in self._repeated.items()}

    def named(self, name: str) -> Sequence[str]:
        return self._exact.get(name) or self._by_stem.get(name) or self._loosely.get(_folded(name), ())

    @functools.cached_property
    def _by_stem(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for name, paths in self._exact.items():
            stem, _, suffix = name.rpartition(".")
            if suffix.lower() in IMAGE_SUFFIXES:
                found[stem] = found.get(stem, ()) + paths
        return found

    @functools.cached_property
    def _loosely(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for name, paths in (*self._exact.items(), *self._by_stem.items()):
            key = _folded(name)
            found[key] = found.get(key, ()) + paths
        return found


class _Index:
    """The images under a folder, by the endings of their own folders."""

    def __init__(self, root: Path) -> None:
        self._paths = defaultdict(list)
        for path in list_folder(root).names:
            self._paths[path[: path.rfind("/") + 1]].append(path)
        self.folders: dict[_Ending, list[str]] = defaultdict(list, {(): []})
        above = _folders_of(f"{root.resolve().as_posix()}/")
        for folder in self._paths:
            parts = above + _folders_of(folder)
            for start in range(len(parts) + 1):
                self.folders[parts[start:]].append(folder)
        self.candidates = functools.cache(self._candidates)

    def longest_ending(self, folder: str) -> _Ending:
        parts = _folders_of(folder)
        return next(parts[start:] for start in range(len(parts) + 1) if parts[start:] in self.folders)

    def _candidates(self, ending: _Ending) -> _Candidates:
        return _Candidates((path, path[len(at) :]) for at in self.folders[ending] for path in self._paths[at])


def _files_in(folder: str) -> list[str]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_file()]
    return []


def _folders_of(path: str) -> _Ending:
    return tuple(_folded(part) for part in path.split("/")[:-1] if part.strip() not in ("", ".", ".."))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", unquote(name)).casefold().strip()


def _from_url(written: str) -> str:
    """The file in a link, which a server may name in its query. Other text stays as it is, as a name may hold %20."""
    address, _, query = written.partition("?")
    if named := [value for _, value in parse_qsl(query) if is_image_name(value)]:
        return named[0]
    if "://" in address:
        return "/" + unquote(address.partition("://")[2].partition("/")[2])
    return unquote(written) if "%2f" in written.lower() or "%5c" in written.lower() else written

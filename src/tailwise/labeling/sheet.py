"""A CSV file of the page's own, which is whole on disk after every change."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path
from tailwise.data.catalog import Catalog
from tailwise.data.listing import list_images
from tailwise.data.sheets import csv_line, read_csv

Key = TypeVar("Key", bound=Hashable)
Cells = tuple[str, ...]
PATH, LABEL = 0, 1  # the first two cells of either table
_UTF8_MARK = b"\xef\xbb\xbf"  # so that Excel reads names in any script


def has_header(path: Path, header: Cells) -> bool:
    """Whether the first row starts with these cells. A user may have added columns after them."""
    return tuple(next(_rows(path, header), ()))[: len(header)] == header


def _rows(path: Path, header: Cells) -> "map[Cells]":
    line, rows = read_csv(path, lambda row: tuple(row[: len(header)]) == header)
    return map(tuple, rows if line == 1 else ())


class Sheet(Generic[Key]):
    """Rows by key. The columns that a user has added are kept."""

    def __init__(self, path: Path, header: Cells, *, grouped: bool, afresh: bool = False) -> None:
        self.path, self.header = path, header + ("group",) * grouped
        self.rows: dict[Key, Cells] = {}
        self._lines: dict[Key, bytes] = {}  # kept, as a million rows take seconds to format
        self._stamp = self._present_stamp()
        self.found: list[Cells] = []  # the rows of an earlier sitting, which await their keys
        self.images = Catalog()  # and their images
        if not afresh and path.exists() and has_header(path, header):
            self.header, *rows = _rows(path, header)
            self.images = list_images(path, allow_empty=True)
            self.found = [
                rows[line - 2] + ("",) * (len(self.header) - len(rows[line - 2])) for line in self.images.lines
            ]
            if lost := {line for line, row in enumerate(rows, 2) if any(row)} - set(self.images.lines):
                raise UserError(f"{path} row {min(lost)} names no image. Give it a path, or delete it.")

    def adopt(self, keys: Sequence[Key]) -> None:
        """Give the rows that were found their keys."""
        for row, (key, cells) in enumerate(zip(keys, self.found, strict=True)):
            if key in self.rows:
                raise UserError(f"{self.images.where(row)} repeats an earlier row's image. Keep one of them.")
            self.rows[key], self._lines[key] = cells, csv_line(cells)
        self.found, self.images = [], Catalog()

    def new_row(self, catalog: Catalog, image: int, *cells: str) -> Cells:
        """The image's path, then `cells`."""
        start = (catalog.reference(image, self.path.parent), *cells)
        return start + tuple(catalog.groups[image] if name == "group" else "" for name in self.header[len(start) :])

    def write(self, edits: Mapping[Key, Cells | None]) -> None:
        """Change, add or with None delete rows. If this raises an error, neither the file nor the rows have changed."""
        if self._present_stamp() not in (None, self._stamp):
            raise UserError(
                f"Another program has changed {self.path.name}, so this was not saved over it. "
                "Stop `tailwise label` and start it again, to carry on from that file."
            )
        lines = self._lines | {key: b"" if cells is None else csv_line(cells) for key, cells in edits.items()}
        content = csv_line(self.header) + b"".join(lines.values())
        with atomic_path(self.path) as partial:
            partial.write_bytes(content if content.isascii() else _UTF8_MARK + content)
        self._lines, self._stamp = lines, self._present_stamp()
        for key, cells in edits.items():
            if cells is None:
                self.rows.pop(key, None)
            else:
                self.rows[key] = cells

    def _present_stamp(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.exists() else None
        return None if status is None else (status.st_mtime_ns, status.st_size)

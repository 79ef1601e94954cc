"""What the user says about how to read the inputs, and the record of how each was read."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from tailwise.core.errors import UserError
from tailwise.core.files import existing
from tailwise.core.progress import log

ROLES = ("path", "folder", "label", "group", "split", "status", "burst")
ImageFolder: TypeAlias = str | os.PathLike[str] | None
ColumnNames: TypeAlias = Mapping[str, str] | str | None  # a heading for each role, or the text of --columns

_FOLDER_LEVEL = re.compile(r"folder:([1-9]\d*)")
_NEXT_ROLE = re.compile(r",(?=\s*\w+\s*=)")  # a heading may hold a comma


@dataclass(frozen=True)
class ReadOptions:
    images: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # an empty heading leaves the role unused

    def level(self, role: str) -> int | None:
        """The folder level that is named for the role, in place of a column."""
        return folder_level(self.columns.get(role, ""))


NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Inputs:
    """Folders or tables, with the options that they are read by."""

    sources: Any
    options: ReadOptions = NO_OPTIONS

    @classmethod
    def of(cls, sources: Any) -> "Inputs":
        return sources if isinstance(sources, cls) else cls(sources)


def with_options(sources: Any, images: ImageFolder = None, columns: ColumnNames = None) -> Inputs:
    if not isinstance(images, str | os.PathLike | None):
        raise UserError("`images` is the folder of a table's images. Give the images themselves as the first argument.")
    folder = None if images is None else existing(images)
    if folder and not folder.is_dir():
        raise UserError(f"--images takes the folder that a table's images are in, and {folder} is a file.")
    return Inputs(sources, ReadOptions(folder, _parse_columns(columns)))


def _parse_columns(columns: ColumnNames) -> dict[str, str]:
    if isinstance(columns, str):
        pairs = [part.partition("=") for part in _NEXT_ROLE.split(columns)]
        if not all(sign for _, sign, _ in pairs):
            raise UserError(f"--columns takes roles and headings, as in path=File,label=Species, not {columns!r}.")
        columns = {role.strip(): heading for role, _, heading in pairs}
    for role in columns or {}:
        if role not in ROLES:
            raise UserError(f"--columns has no role {role!r}. The roles are {', '.join(ROLES)}.")
    return {role: "" if heading is None else str(heading).strip() for role, heading in (columns or {}).items()}


def folder_level(text: str) -> int | None:
    """2 for `folder:2`."""
    found = _FOLDER_LEVEL.fullmatch(text)
    return int(found[1]) if found else None


@dataclass
class Reading:
    """How one folder or table was read."""

    source: str
    image_folder: str | None = None
    columns: dict[str, str] = field(default_factory=dict)  # the heading that was taken for each role
    folder_level: int | None = None  # of the class, counted from 1
    group_level: int | None = None
    headings: list[str] = field(default_factory=list)  # all of a table's
    notes: list[str] = field(default_factory=list)  # what the user may want otherwise

    def describe(self) -> str:
        parts = [f"{role} from `{heading}`" for role, heading in self.columns.items()]
        parts += [f"class from folder level {self.folder_level}"] * bool(self.folder_level)
        parts += [f"group from folder level {self.group_level}"] * bool(self.group_level)
        if self.image_folder not in (None, self.source):
            parts.append(f"images under {'this folder' if self.image_folder == '.' else self.image_folder}")
        return f"Read {self.source}: {', '.join(parts) or 'every image in it'}."


def announce(readings: Sequence[Reading]) -> None:
    for reading in readings:
        log.info("%s", reading.describe())
        for note in reading.notes:
            log.warning("%s", note)

"""Tables of paths and labels, and Hugging Face image Parquet, as catalogs."""

import functools
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError
from tailwise.core.progress import progress
from tailwise.data.catalog import Catalog
from tailwise.data.labels import clean_label, some
from tailwise.data.limits import limit_rows
from tailwise.data.origins import PARQUET_ROW, Files, Origin, ParquetImages
from tailwise.data.page_rows import how_labeled
from tailwise.data.sheets import UNCOMPUTED, cell_text, read_csv, read_workbook

_READERS = dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_csv) | dict.fromkeys((".xlsx", ".xlsm"), read_workbook)
TABLE_SUFFIXES = (*_READERS, ".parquet")
_HEADINGS = {  # in order of preference, without case, spaces or underscores
    "path": ("path", "filepath", "imagepath", "filename", "file", "image"),
    "label": ("label", "labels", "class", "classname", "finelabel"),
    "group": ("group",),
    **{name: (name,) for name in ("guess", "reason", "confidence", "error", "unfamiliar", "chance", "draw", "how")},
}
# A row that is pasted under another header can be told only by what it holds.
_SUGGESTION_HEADER = ("path", "label", "guess", "reason", "group")
_SUGGESTION_REASON = re.compile(
    r"unlike anything labeled: |may be .+, a rare class with \d"
    r"|could be .+ \(\d+%\) or |adds variety to .+, which has \d"
)
_PREDICTION_CELLS = re.compile(r"(0[.,]\d+|1(\.0)?)\|\|(true|false)", re.IGNORECASE)  # confidence|error|unfamiliar
_AUDIT_DRAW = re.compile(r"\s*v\d+:")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how `csv_line` writes a byte of a name that is not UTF-8


def read_table(path: Path, labeled: bool) -> Catalog:
    """With `labeled`, the table must have labels and each labeled file must exist. Without, labels are not read."""
    try:
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path, labeled)
        line, rows = _READERS[path.suffix.lower()](path, _header_score)
        header = next(rows, [])
        return _catalog(path, header, enumerate(rows, line + 1), labeled)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


class Finder:
    """Finds the image that a written path means, whichever system it was written on."""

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


def _heading(cell: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", cell).lower()


def _columns(header: Sequence[str]) -> dict[str, int]:
    headings = [_heading(cell) for cell in header]
    found = {role: [name for name in names if name in headings] for role, names in _HEADINGS.items()}
    return {role: headings.index(names[0]) for role, names in found.items() if names}


def _header_score(row: Sequence[str]) -> int:
    columns = _columns(row)
    if "path" not in columns:
        return 0
    return 1 + 2 * ("label" in columns) + (_heading(row[columns["path"]]) == "path")


def _require_columns(path: Path, header: Sequence[str], roles: Iterable[str]) -> None:
    if not any(header):
        raise UserError(f"{path} is empty.")
    columns = _columns(header)
    for role in roles:
        if role not in columns:
            seen = some([repr(cell[:40]) for cell in header if cell], 10)
            raise UserError(f"{path} has no `{role}` column. Its header has {seen}.")
        if [_heading(cell) for cell in header].count(_heading(header[columns[role]])) > 1:
            raise UserError(f"{path} has two columns named {header[columns[role]]!r}. Rename one.")


class _Layout:
    """Where a header puts things."""

    def __init__(self, path: Path, header: Sequence[str], labeled: bool) -> None:
        _require_columns(path, header, ["path", "label"] if labeled else ["path"])
        self.header = header
        self.columns = {role: at for role, at in _columns(header).items() if labeled or role != "label"}

    def cells(self, row: Sequence[str]) -> dict[str, str]:
        return {role: row[at] for role, at in self.columns.items() if at < len(row)}

    def is_pasted_suggestion(self, row: Sequence[str]) -> bool:
        """Whether the row is as `suggest` wrote it, under a header that does not fit it."""
        foreign = self.columns["path"] == 0 and self.columns.get("reason") != 3
        return foreign and len(row) > 3 and bool(_SUGGESTION_REASON.match(row[3]))

    def is_prediction(self, row: Sequence[str]) -> bool:
        if "confidence" in self.columns and ("error" in self.columns or "unfamiliar" in self.columns):
            return bool(self.cells(row).get("confidence", "").strip())
        return len(row) > 4 and not any(self.header[4:5]) and bool(_PREDICTION_CELLS.fullmatch("|".join(row[2:5])))


def _catalog(path: Path, header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]], labeled: bool) -> Catalog:
    headed, suggestion = _Layout(path, header, labeled), _Layout(path, _SUGGESTION_HEADER, labeled)
    finder, clean = Finder(path.parent), functools.lru_cache(2**16)(clean_label)
    catalog, missing, explained = Catalog(), [], []
    with progress(f"Listing {path}", None, "row") as bar:
        for line, row in rows:
            layout = suggestion if headed.is_pasted_suggestion(row) else headed
            cells = layout.cells(row)
            written = _ESCAPED_BYTE.sub(lambda escape: chr(int(escape[1], 16)), cells.get("path", ""))
            label, group = clean(cells.get("label", "")), clean(cells.get("group", ""))
            found = finder.find(written)
            if found is None and (row == layout.header or _header_score(row) > 2):  # of a table pasted below
                headed = _Layout(path, row, labeled)
                continue
            _require_sound_row(f"{path} row {line}", row, layout, written, label, group)
            if not written.strip() or row[0].startswith("```"):  # the fence comes with a table from a web page
                continue
            name = written.strip().replace("\\", "/")
            if found is None:
                missing.append(len(catalog))
            origin, location = found or (finder.files, name)
            catalog.names.append(name)
            catalog.labels.append(label)
            catalog.groups.append(group)
            catalog.active.append(any(map(_SUGGESTION_REASON.match, row)))
            catalog.draws.append(
                (cells.get("chance", ""), cells["draw"]) if _AUDIT_DRAW.match(cells.get("draw", "")) else None
            )
            catalog.hows.append(how_labeled(row, path))
            explained.append(all(cells.get(role, "").strip() for role in ("guess", "reason")))
            catalog.lines.append(line)
            catalog.origins.append(origin)
            catalog.locations.append(location)
            bar.update()
            if len(missing) == len(catalog) == 1000:  # no need to try a million more
                break
    if not any(catalog.active):  # the reasons may have been reworded
        catalog.active = explained
    catalog.active = [any(marks) for marks in zip(catalog.active, catalog.draws, catalog.hows, strict=True)]
    catalog.sources = [str(path)] * len(catalog)
    _refuse_missing(path, catalog, missing)
    return catalog


def _require_sound_row(where: str, row: Sequence[str], layout: _Layout, written: str, label: str, group: str) -> None:
    if UNCOMPUTED in (written, label, group):
        raise UserError(f"{where} has a formula with no stored value. Open the file in a spreadsheet, and save it.")
    if label and layout.is_prediction(row):
        raise UserError(
            f"{where} is a guess from `tailwise predict`, not a label: a model that is trained or scored on guesses "
            "looks better than it is. Copy the path and label of only the rows that a person has checked into a new "
            "table, or let `tailwise suggest` pick images to label. As a list of unlabeled images, the file is fine."
        )
    if any(cell.strip() not in ("", UNCOMPUTED) for cell in row[len(layout.header) :]):
        raise UserError(f"{where} has more cells than the header. Quote text that holds a separator.")
    if label and not written.strip():
        raise UserError(f"{where} has the label {label!r} but no path.")


def _refuse_missing(path: Path, catalog: Catalog, missing: list[int]) -> None:
    """A few missing unlabeled files are skipped later, like damaged ones. A label is never dropped that way."""
    fatal = missing if 2 * len(missing) > len(catalog) else [row for row in missing if catalog.labels[row]]
    if fatal:
        others = [str(catalog.lines[row]) for row in fatal[1:]]
        raise UserError(
            f"{path} row {catalog.lines[fatal[0]]}: there is no file {catalog.address(fatal[0])}. "
            + (f"The same goes for row{'s' * (len(others) > 1)} {some(others)}. " if others else "")
            + "Paths are relative to the table's folder."
        )


def _read_parquet(path: Path, labeled: bool) -> Catalog:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            limit_rows(file.metadata.num_rows, path)
            schema = file.schema_arrow
            images = ParquetImages.find_column(schema)
            header = [name for name in schema.names if name != images]
            _require_columns(path, schema.names, ["path"] * (not images) + ["label"] * labeled)
            wanted = {role: header[at] for role, at in _columns(header).items() if labeled or role != "label"}
            columns = {role: _parquet_text(path, file, name, role) for role, name in wanted.items()}
            if not images:
                rows = enumerate(zip(*columns.values(), strict=True), 1)
                return _catalog(path, list(columns), rows, labeled)
            count, names = file.metadata.num_rows, columns.get("path", [])
            if not names and schema.field(images).type.get_field_index("path") >= 0:
                names = file.read([f"{images}.path"]).flatten()[0].to_pylist()
    except pa.ArrowException as error:
        raise UserError(f"{path} is damaged, or is no Parquet file ({error}).") from None
    if not all(names) or len(set(names)) < count:
        names = [f"{path.name}#{row}" for row in range(count)]
    clean = functools.lru_cache(2**16)(clean_label)
    text = {f"{role}s": list(map(clean, columns[role])) for role in ("label", "group") if role in columns}
    return Catalog.of(
        ParquetImages(path), range(count), str(path), names=names, lines=list(range(1, count + 1)), **text
    )


def _parquet_text(path: Path, file: Any, name: str, role: str) -> list[str]:
    """A column as text. Hugging Face stores classes as numbers, with the names in the metadata and -1 for none."""
    if file.schema_arrow.field(name).type.num_fields:
        if role not in ("path", "label", "group"):  # such as a user's own confidence in each class
            return [""] * file.metadata.num_rows
        raise UserError(f"The column {name!r} of {path} holds several values a row. Each image takes one.")
    values = file.read([name])[0].to_pylist()
    notes = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
    if classes := notes.get("info", {}).get("features", {}).get(name, {}).get("names"):
        by_number = {-1: None, **dict(enumerate(classes))}
        values = [by_number.get(value, value) for value in values]
    return list(map(functools.lru_cache(2**16)(cell_text), values))

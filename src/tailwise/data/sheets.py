"""CSV and Excel files as spreadsheets save them, and CSV that is safe to open in one."""

import csv
import datetime
import functools
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path
from tailwise.data.formats import IMAGE_SUFFIXES
from tailwise.data.limits import MAX_WORKBOOK_BYTES, limit_rows

Rows = Iterator[list[str]]
HeaderScore = Callable[[Sequence[str]], int]  # how much a row looks like the header; 0 for not at all

_HEADER_SEARCH = 50  # rows of titles and notes that may stand above the header
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^ | $')  # semicolons too: half the world's spreadsheets split on them


def csv_line(cells: Iterable[object]) -> bytes:
    return (",".join(map(_written, cells)) + "\n").encode("utf-8", "backslashreplace")


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], *, for_editing: bool = False
) -> None:
    """Write a whole table or none. A table `for_editing` never replaces one that has been filled in, and its
    non-ASCII text is marked as UTF-8, so that Excel saves it back intact."""
    content = b"".join(map(csv_line, itertools.chain([header], rows)))
    prepare_output(path, keep_labels=for_editing)
    with atomic_path(path) as partial:
        partial.write_bytes(b"\xef\xbb\xbf" + content if for_editing and not content.isascii() else content)


def prepare_output(path: Path, inputs: Iterable[str] = (), *, keep_labels: bool = True) -> None:
    """Refuse a path that a CSV file should not go to, and create its folder. Call it before any long work."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a file name, such as {path / 'table.csv'}.")
    if path.suffix.lower() in (".xlsx", ".parquet") or path.suffix.lower()[1:] in IMAGE_SUFFIXES:
        raise UserError(f"The table is written as CSV. Name it {path.with_suffix('.csv')}.")
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not an ordinary file.")
    if path.exists() and any(Path(name).is_file() and path.samefile(name) for name in set(inputs)):
        raise UserError(f"{path} is the table of images itself. Write to another file.")
    if keep_labels and path.exists() and _holds_labels(path):
        raise UserError(f"{path} holds labels, which would be lost. Write to another file, or delete this one first.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create the folder {path.parent}: {error.strerror}.") from None


def read_csv(path: Path, score: HeaderScore) -> tuple[int, Rows]:
    """The header's row number, and the rows from the header on. The separator is the one that reveals the header."""
    with path.open("rb") as file:
        lines = 0
        while block := file.read(2**24):
            lines += max(block.count(b"\n"), block.count(b"\r"))
            limit_rows(lines - 1, path)
    found = {}
    for separator in ",;\t|":
        found[separator] = _find_header(_csv_rows(path, separator, strict=False), score)
    separator = max(found, key=lambda separator: found[separator][0])
    line = found[separator][1]
    return line, itertools.islice(_csv_rows(path, separator, strict=True), line - 1, None)


def read_workbook(path: Path, score: HeaderScore) -> tuple[int, Rows]:
    """As `read_csv`, for the one visible sheet that has the header."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB, the limit. Save it as CSV.")
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            found = [_find_header(_sheet_rows(sheet), score) for sheet in sheets]
            best = max(points for points, _ in found)
            tables = [(sheet, line) for sheet, (points, line) in zip(sheets, found, strict=True) if points == best]
            if best and len(tables) > 1:
                titles = ", ".join(repr(sheet.title) for sheet, _ in tables)
                raise UserError(f"{path} has a table on several sheets ({titles}). Save each as a file of its own.")
            sheet, line = tables[0]
            rows = list(_sheet_rows(sheet))
            _fill_merged(sheet, rows, line)
            return line, iter(rows[line - 1 :])
    except UserError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError) as error:
        raise UserError(f"{path} is empty, damaged or locked by a password, or is no Excel file ({error}).") from None


def cell_text(value: object) -> str:
    """A typed cell as the text that its owner sees."""
    if value is None or value != value:  # NaN is how pandas writes an empty cell
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)


def _holds_labels(path: Path) -> bool:
    """Whether a person's work may be in the file: a filled `label` column in anything but our own predictions."""
    try:
        _, rows = read_csv(path, lambda row: "label" in [cell.strip().lower() for cell in row])
        header = [cell.strip().lower() for cell in next(rows, [])]
        if "label" not in header or header[:4] == ["path", "label", "confidence", "error"]:
            return False
        at = header.index("label")
        return any("".join(row[at : at + 1]).strip() for row in rows)
    except UserError:  # not something that we wrote
        return True


def _written(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else f"{cell:.6g}" if abs(float(cell)) < 1e5 else f"{cell:.1f}"
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    text = "" if cell is None else str(cell)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _find_header(rows: Rows, score: HeaderScore) -> tuple[int, int]:
    """The best score among the top rows, and its row number; with no score, the first row that holds anything."""
    top = [(score(row), any(row), -line) for line, row in enumerate(itertools.islice(rows, _HEADER_SEARCH), 1)]
    points, _, line = max(top, default=(0, False, -1))
    return points, -line


def _csv_rows(path: Path, separator: str, strict: bool) -> Rows:
    done = 0
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = iter(functools.partial(file.readline, 2**24), "")  # a file without line ends is not loaded whole
            for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
                done += 1
                yield list(map(_unescaped, row))
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8" or as .xlsx.') from None
    except csv.Error as error:
        if strict:
            raise UserError(f"{path} row {done + 1} is not valid CSV ({error}). Check its quotation marks.") from None


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # many programs record a wrong size
    for line, row in enumerate(sheet.iter_rows(), 1):
        if line > 2**20:
            raise ValueError("more rows than a sheet can hold")
        yield [_shown(cell) for cell in row[:256]]


def _shown(cell: Any) -> str:
    text = _unescaped(cell_text(cell.value))
    if cell.data_type == "n" and text.isdigit() and set(cell.number_format) == {"0"}:
        return text.zfill(len(cell.number_format))  # the number 7, displayed as 007
    return text.upper() if cell.data_type == "b" else text


def _fill_merged(sheet: Any, rows: list[list[str]], header_line: int) -> None:
    """A label merged down several rows belongs to each. openpyxl's streaming reader does not report merges."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        areas = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
    for area in areas:
        left, top, _, bottom = range_boundaries(area.decode())
        if header_line < top <= len(rows) and left <= len(rows[top - 1]):
            for row in rows[top:bottom]:
                row.extend([""] * (left - len(row)))
                row[left - 1] = rows[top - 1][left - 1]

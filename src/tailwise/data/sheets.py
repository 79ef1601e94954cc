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
from tailwise.core.outputs import Output, claim
from tailwise.data.formats import IMAGE_SUFFIXES
from tailwise.data.limits import MAX_WORKBOOK_BYTES, limit_rows

Rows = Iterator[list[str]]
HeaderScore = Callable[[Sequence[str]], int]  # how much a row looks like the header; 0 for not at all

UNCOMPUTED = "\0formula"  # stands for an Excel formula whose value is not in the file; no cell can hold this text
_HEADER_SEARCH = 50  # rows of titles and notes that may stand above the header
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^ | $')  # semicolons too: half the world's spreadsheets split on them


def csv_line(cells: Iterable[object]) -> bytes:
    return (",".join(map(_written, cells)) + "\n").encode("utf-8", "backslashreplace")


def csv_content(header: Sequence[str], rows: Iterable[Iterable[object]], *, for_editing: bool = False) -> bytes:
    """In a table `for_editing`, non-ASCII text is marked as UTF-8, so that Excel saves it back intact."""
    content = b"".join(map(csv_line, itertools.chain([header], rows)))
    return b"\xef\xbb\xbf" + content if for_editing and not content.isascii() else content


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a whole table or none. This is for a run's own files; a path that the user names needs `claim_table`."""
    with atomic_path(path) as partial:
        partial.write_bytes(csv_content(header, rows))


def claim_table(path: Path, kind: str, inputs: Iterable[str] = (), *, force: bool = False) -> Output:
    """As `claim`. Not even `force` writes a table over its own input, or under the name of another format."""
    if path.suffix.lower() in (".xlsx", ".parquet") or path.suffix.lower()[1:] in IMAGE_SUFFIXES:
        raise UserError(f"The table is written as CSV. Name it {path.with_suffix('.csv')}.")
    if path.exists() and any(Path(name).is_file() and path.samefile(name) for name in set(inputs)):
        raise UserError(f"{path} is the table of images itself. Write to another file.")
    return claim(path, kind, force=force)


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
            formulas = openpyxl.load_workbook(file, read_only=True)[sheet.title]
            rows = list(_sheet_rows(sheet, formulas))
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


def _sheet_rows(sheet: Any, formulas: Any = None) -> Rows:
    """openpyxl reads either values or formulas. `formulas` is the same sheet, read the second way."""
    views = [sheet] if formulas is None else [sheet, formulas]
    for view in views:
        view.reset_dimensions()  # many programs record a wrong size
    for line, rows in enumerate(zip(*(view.iter_rows() for view in views), strict=True), 1):
        if line > 2**20:
            raise ValueError("more rows than a sheet can hold")
        yield list(map(_shown, *(row[:256] for row in rows)))


def _shown(cell: Any, written: Any = None) -> str:
    # A formula that was computed, and gave empty text, has the type "str".
    if written is not None and written.data_type == "f" and cell.value is None and cell.data_type != "str":
        return UNCOMPUTED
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

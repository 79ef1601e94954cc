"""Excel workbooks, as the rows that their owner sees."""

import re
import zipfile
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError
from tailwise.data.headings import HeaderScore, find_header
from tailwise.data.limits import MAX_WORKBOOK_BYTES
from tailwise.data.sheets import Rows, cell_text, unescaped

UNCOMPUTED = "\0formula"  # stands for a formula whose value is not in the file; no cell can hold this text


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
            found = [find_header(_sheet_rows(sheet), score) for sheet in sheets]
            best = max(header.rank[:2] for header in found)
            tables = [(sheet, header) for sheet, header in zip(sheets, found, strict=True) if header.rank[:2] == best]
            if any(best) and len(tables) > 1:
                titles = ", ".join(repr(sheet.title) for sheet, _ in tables)
                raise UserError(f"{path} has a table on several sheets ({titles}). Save each as a file of its own.")
            sheet, header = tables[0]
            formulas = openpyxl.load_workbook(file, read_only=True)[sheet.title]
            rows = list(_sheet_rows(sheet, formulas))
            _fill_merged(sheet, rows, header.line)
            return header.line, header.and_below(rows)
    except UserError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError) as error:
        raise UserError(f"{path} is empty, damaged or locked by a password, or is no Excel file ({error}).") from None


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
    text = unescaped(cell_text(cell.value))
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

"""The rows of a spreadsheet as grids: one for each header, as people paste tables below one another."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tailwise.core.errors import UserError
from tailwise.data.grids import Grid
from tailwise.data.headings import PATH_AND_LABEL, HeaderScore, is_image_name, is_row_of_types, plain
from tailwise.data.own_rows import pasted_header
from tailwise.data.workbooks import UNCOMPUTED

_NAMES_A_FILE = re.compile(r"[\d/]")  # no heading of a path does


def split_sections(source: str, first_line: int, rows: Iterable[list[str]], score: HeaderScore) -> list[Grid]:
    """`rows` start with the header, which is on `first_line`."""
    rows = iter(rows)
    header = tuple(next(rows, ()))
    if not any(header):
        raise UserError(f"{source} is empty.")
    body = list(rows)
    header = _with_row_names(header, body)
    path_at = _image_place(body)
    sections: dict[tuple[str, ...], list[int]] = defaultdict(list, {header: []})
    is_first = True
    for number, row in enumerate(body):
        if len(row) <= path_at or not _NAMES_A_FILE.search(row[path_at]):  # few rows need this closer look
            if not "".join(row).strip() or row[0].startswith("```"):  # the fence comes with a table from a web page
                continue
            if _is_total(row):
                continue
            if tuple(row) == header or score(row) >= PATH_AND_LABEL:
                header, is_first = tuple(row), True
                continue
        if is_first:
            is_first = False
            if is_row_of_types(row):
                continue
        sections[(len(row) > 3 and pasted_header(header, row)) or header].append(number)
    grids = [
        _grid(source, header, [body[number] for number in numbers], [first_line + 1 + number for number in numbers])
        for header, numbers in sections.items()
    ]
    return [grid for grid in grids if len(grid)] or grids[:1]


def _is_total(row: Sequence[str]) -> bool:
    return plain(row[0]).rstrip(":") in ("total", "totals", "grandtotal", "sum") and not any(map(is_image_name, row))


def _image_place(body: Sequence[Sequence[str]]) -> int:
    return next((at for row in body[:3] for at, cell in enumerate(row) if is_image_name(cell)), 0)


def _with_row_names(header: tuple[str, ...], body: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """R's `write.table` numbers the rows in a first column that has no heading."""
    is_numbered = all(len(row) == len(header) + 1 and row[0].isdigit() and row[-1] for row in body if row)
    return ("", *header) if body and is_numbered and plain(header[0]) and _image_place(body) else header


def _grid(source: str, header: Sequence[str], rows: list[list[str]], lines: list[int]) -> Grid:
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    for column in columns[len(header) :]:
        for line, cell in zip(lines, column, strict=True):
            if cell.strip() not in ("", UNCOMPUTED):
                raise UserError(
                    f"{source} row {line} has more cells than the header. Quote text that holds a separator."
                )
    columns += [("",) * len(rows)] * (len(header) - len(columns))
    return Grid(source, header, columns[: len(header)], lines)

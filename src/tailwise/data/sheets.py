"""CSV as spreadsheets save it, and CSV that is safe to open in one."""

import csv
import datetime
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path
from tailwise.core.outputs import Output, claim
from tailwise.core.progress import log
from tailwise.data.formats import IMAGE_SUFFIXES
from tailwise.data.headings import PATH_AND_LABEL, HeaderScore, find_header
from tailwise.data.limits import MAX_FILE_BYTES, limit_rows

Rows = Iterator[list[str]]

_EXCEL_ENCODING = "windows-1252"
_TOP_CHARACTERS = 2**20  # hold the rows that are searched for the header, even with thousands of columns
_PATH_THEN_LABEL = re.compile(rf"(.+?\.(?:{'|'.join(sorted(IMAGE_SUFFIXES))}))\s+(.+)", re.IGNORECASE)
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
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


def claim_table(
    path: Path, kind: str, inputs: Iterable[str] = (), *, force: bool = False, suffix: str = ".csv"
) -> Output:
    """As `claim`. Not even `force` writes a table over its own input, or under the name of another format."""
    given = path.suffix.lower()
    if given != suffix and (suffix != ".csv" or given in (".xlsx", ".parquet") or given[1:] in IMAGE_SUFFIXES):
        raise UserError(f"The table is written as {suffix[1:].upper()}. Name it {path.with_suffix(suffix)}.")
    if path.exists() and any(Path(name).is_file() and path.samefile(name) for name in set(inputs)):
        raise UserError(f"{path} is the table of images itself. Write to another file.")
    return claim(path, kind, force=force)


def written_rows(path: Path) -> Iterator[dict[str, str]]:
    """The rows of a table that `csv_line` wrote, by heading, one at a time."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = (list(map(unescaped, row)) for row in csv.reader(file))
        header = next(rows)
        yield from (dict(zip(header, row, strict=True)) for row in rows)


def read_text(path: Path) -> str:
    """By its byte-order mark, or else as UTF-8, or else as Excel saves CSV in the West."""
    from bs4 import UnicodeDammit

    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Split it, or drop unused columns.")
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", _EXCEL_ENCODING])
    text, is_usual = decoded.unicode_markup or "", str(decoded.original_encoding).startswith(("utf", _EXCEL_ENCODING))
    if "\0" in text or (text and (decoded.contains_replacement_characters or not is_usual)):
        raise UserError(
            f'{path} is not UTF-8, UTF-16 or Windows-1252 text. In a spreadsheet, save it as "CSV UTF-8" or as .xlsx.'
        )
    if decoded.original_encoding == _EXCEL_ENCODING:
        log.warning('%s is read as Windows-1252. If its letters come out wrong, save it as "CSV UTF-8".', path)
    return text


def read_csv(path: Path, score: HeaderScore) -> tuple[int, Rows]:
    """The header's row number, and the rows from the header on. The separator is the one that reveals the header."""
    text = read_text(path)
    limit_rows(max(text.count("\n"), text.count("\r")) - 1, path)
    top = text[:_TOP_CHARACTERS]
    found = {mark: find_header(_csv_rows(path, top, mark, strict=False), score) for mark in ",;\t| "}
    separator = max(",;\t|", key=lambda mark: found[mark].rank)
    if found[separator].rank.width <= 1:  # spaces are also in names, so they split only what nothing else does
        spaced = find_header(_spaced_rows(top), score)
        if found[" "].rank.score >= PATH_AND_LABEL and found[" "].rank.width > 1:
            separator = " "
        elif spaced.made_up and spaced.rank.width > 1:
            return spaced.line, spaced.and_below(_spaced_rows(text))
    header = found[separator]
    headings = next(header.and_below(_csv_rows(path, top, separator, strict=False)), [])
    rows = _csv_rows(path, _without_r_blanks(text, headings, separator), separator, strict=True)
    return header.line, header.and_below(rows)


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


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _csv_rows(path: Path, text: str, separator: str, *, strict: bool) -> Rows:
    done, may_be_escaped = 0, "'" in text
    try:
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict):
            done += 1
            yield list(map(unescaped, row)) if may_be_escaped else row
    except csv.Error as error:
        if strict:
            raise UserError(f"{path} row {done + 1} is not valid CSV ({error}). Check its quotation marks.") from None


def _spaced_rows(text: str) -> Rows:
    """Lines of a path, a space and a label. Either may hold more spaces."""
    for line in io.StringIO(text, newline=None):
        parts = _PATH_THEN_LABEL.fullmatch(line.strip())
        yield list(parts.groups()) if parts else [line.strip()]


def _without_r_blanks(text: str, header: Sequence[str], separator: str) -> str:
    """R quotes all text, so where the headings are quoted, a bare NA is an empty cell."""
    if "NA" not in text or not all(f'"{cell}"' in text[:_TOP_CHARACTERS] for cell in header):
        return text
    return re.sub(rf'("[^"]*")|(?<![^\n{separator}])NA(?![^\r\n{separator}])', lambda found: found[1] or '""', text)

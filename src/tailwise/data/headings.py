"""The headings that tools give their columns, and finding the row of a table that holds them."""

import itertools
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tailwise.data.formats import IMAGE_SUFFIXES
from tailwise.data.reading import NO_OPTIONS, ReadOptions

HeaderScore = Callable[[Sequence[str]], int]  # how much a row looks like the header; 0 for not at all


def _words(text: str, endings: Sequence[str] = ("",)) -> tuple[str, ...]:
    return tuple(word + ending for word in text.split() for ending in endings)


# By role and in order of preference, as `plain` spells them.
HEADINGS = {
    "path": _words(
        "path filepath imagepath filename file image imagefile imagefilename imagename img imgpath imgfile imgfilename "
        "imgname fullpath fname photo picture imageid imgid imageindex imageurl"
    ),
    "folder": _words("relativepath folder folderpath foldername subfolder imagefolder directory dir dirname"),
    "label": _words(
        "label labels class classname finelabel labelname classlabel category categoryname species speciesname "
        "scientificname commonname taxon choice diagnosis dx finding findinglabels defect defecttype breed "
        "classification annotation objectannotationcategory target classid categoryid labelid"
    ),
    # The wider unit first, as a patient's lesions and a site's cameras are alike too.
    "group": _words(
        "group patient subject lesion site station location deployment camera lot", ("", "id", "name", "number")
    ),
    "split": _words("split subset partition set dataset"),
    "status": _words("objectannotationstatus annotationstatus labelstatus classificationmethod identifiedby status"),
}
BURST_HEADINGS = _words("burst sequence seq event visit track", ("", "id"))
VAGUE_PATH_HEADINGS = _words("id name idcode url")  # taken only where no column is plainly the path
OWN_HEADINGS = frozenset(_words("path label group guess reason chance draw how"))  # of the tables that we write to edit
PATH_AND_LABEL = 3  # the least score of a header that has both

SEARCHED_ROWS = 50  # of titles and notes that may stand above the header
_IMAGE_NAME = re.compile(rf"\.(?:{'|'.join(sorted(IMAGE_SUFFIXES))})\s*$", re.IGNORECASE)
_TYPE = re.compile(r"\[\w+\]|<\w+>|:?-{3,}:?|str(ing)?|text|(int|float)\d*|integer|number|numeric|character|object")


def plain(heading: str) -> str:
    return re.sub(r"[\s_.\ufeff-]", "", heading).lower()


def apart_from(ours: Collection[str], headings: Iterable[str]) -> list[str]:
    """The user's headings, for a table that also has `ours`: `label` becomes `input_label`."""
    taken, renamed = set(map(plain, ours)), []
    for heading in headings:
        while plain(heading) in taken:
            heading = f"input_{heading}"
        taken.add(plain(heading))
        renamed.append(heading)
    return renamed


def is_image_name(cell: str) -> bool:
    return bool(_IMAGE_NAME.search(cell))


def is_row_of_types(row: Sequence[str]) -> bool:
    return any(row) and all(_TYPE.fullmatch(cell.strip()) for cell in row if cell)


def numbered_header(width: int) -> list[str]:
    """For a table that has none."""
    return [str(number) for number in range(1, width + 1)]


def header_score(row: Sequence[str], options: ReadOptions = NO_OPTIONS) -> int:
    if any(map(is_image_name, row)):
        return 0
    headings = set(map(plain, row))
    named = {plain(heading) for heading in options.columns.values() if heading and not heading.isdigit()} & headings
    has_label = not headings.isdisjoint(HEADINGS["label"])
    has_path = not headings.isdisjoint(HEADINGS["path"] + VAGUE_PATH_HEADINGS * has_label)
    return has_path * (1 + 2 * has_label + ("path" in headings)) + 2 * len(named)


class _Rank(NamedTuple):
    """The best way to split a file gives known headings, then image names, then the most columns."""

    score: int
    has_images: bool
    width: float


class HeaderRow(NamedTuple):
    rank: _Rank
    line: int  # as a spreadsheet numbers it; with no header, the row above the first
    made_up: list[str] | None = None  # if there is none

    def and_below(self, rows: Iterable[list[str]]) -> Iterator[list[str]]:
        if self.made_up:
            return itertools.chain([self.made_up], itertools.islice(rows, self.line, None))
        return itertools.islice(rows, self.line - 1, None)


def find_header(rows: Iterable[list[str]], score: HeaderScore) -> HeaderRow:
    """By its headings if they are known, and otherwise as the fullest row above the first image."""
    top = {line: row for line, row in enumerate(itertools.islice(rows, SEARCHED_ROWS), 1) if any(row)}
    if not top:
        return HeaderRow(_Rank(0, False, 0), 1)
    first_image = next((line for line, row in top.items() if any(map(is_image_name, row))), None)
    above = [line for line, row in top.items() if line < (first_image or SEARCHED_ROWS + 1)]
    scores, filled = {at: score(row) for at, row in top.items()}, {at: sum(map(bool, row)) for at, row in top.items()}

    def rank(line: int) -> _Rank:
        return _Rank(scores[line], bool(first_image), min(len(top[line]), statistics.median(map(len, top.values()))))

    for lines in (above, list(top)):  # a fuller header further down is that of a table pasted below
        if any(scores[line] for line in lines):
            best = max(lines, key=scores.__getitem__)
            return HeaderRow(rank(best), best)
    if first_image is None:
        best = max(top, key=filled.__getitem__)
        return HeaderRow(rank(best), best)
    least = min(2, filled[first_image])  # a title is one cell
    if fitting := [line for line in reversed(above) if filled[line] >= least and not is_row_of_types(top[line])]:
        best = max(fitting, key=filled.__getitem__)
        return HeaderRow(rank(best), best)
    return HeaderRow(rank(first_image), first_image - 1, numbered_header(max(map(len, top.values()))))

"""What a table's cells say of each row: its class, that it has none, or that it is held out."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from tailwise.core.errors import UserError
from tailwise.data.grids import Grid
from tailwise.data.headings import plain
from tailwise.data.labels import clean_label, means_unlabeled, some

_Value = TypeVar("_Value")

TRAIN, HELD_OUT, POOL = "train", "held out", "pool"
# What a split column, or a folder of a data set, is called.
PARTS = {
    name + ending: part
    for part, names in {
        TRAIN: "train training trainval labeled labelled",
        HELD_OUT: "test testing val valid validation dev holdout heldout",
        POOL: "pool unlabeled unlabelled",
    }.items()
    for name in names.split()
    for ending in ("", "set", "data", "images")
}
ONLY_PREDICTED = frozenset(("predicted", "prediction", "dubious", "machine", "model", "computervision", "automatic"))
_UNVERIFIED = frozenset(("false", "no", "0"))
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_NO_NUMBER = re.compile(r"-1([.,]0+)?|NA|NaN|nan")
_MARK_WORDS = {"true": "1", "false": "0", "": "0"}
_MOST_MULTI_LABEL = 0.25  # of the marked rows; with more, the columns are attributes and no choice of one class
# A table with one of these has a row for each animal, box or opinion, so two labels on an image are no slip.
_PER_SIGHTING = frozenset(
    ("observationid", "annotationid", "annotator", "count", "numberofobjects", "bbox", "xmin", "x1", "bboxx")
)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def each_distinct(convert: Callable[[str], _Value], cells: Sequence[str]) -> list[_Value]:
    """`map`, quick where a million cells hold a few values."""
    return list(map({cell: convert(cell) for cell in set(cells)}.__getitem__, cells))


def looks_one_hot(grid: Grid, places: Sequence[int]) -> list[int]:
    """Those of the columns that hold 0 and 1, if they mark one class a row.

    One with a few other cells counts too if it fits, so that a slip is reported and does not cost a class.
    """
    filled = (at for at in places if any(grid.columns[at]))
    shares = {at: statistics.fmean(each_distinct(_is_binary, grid.columns[at])) for at in filled}
    for binary in ([at for at in shares if shares[at] > 1 / 2], [at for at in shares if shares[at] == 1]):
        marks = list(map(sum, zip(*(each_distinct(_is_one, grid.columns[at]) for at in binary), strict=True)))
        if len(binary) > 1 and marks.count(1) > (1 - _MOST_MULTI_LABEL) * (len(marks) - marks.count(0)):
            return binary
    return []


def one_hot_labels(grid: Grid, places: Sequence[int], notes: list[str]) -> list[str]:
    labels, several = [""] * len(grid), set()
    for at in places:
        name = clean_label(grid.header[at])
        if wrong := [cell for cell in set(grid.columns[at]) if not _is_binary(cell)]:
            row = min(map(grid.columns[at].index, wrong))
            raise UserError(f"{grid.where(row)} has {grid.columns[at][row]!r} under {name!r}, and not 0 or 1.")
        for row, is_marked in enumerate(each_distinct(_is_one, grid.columns[at])):
            if is_marked:
                several |= {row} if labels[row] else set()
                labels[row] = name
    return _without_several(grid, labels, sorted(several), notes)


def unlabeled_markers(labels: Sequence[str]) -> set[str]:
    """`unlabeled` is no class, nor are -1 and NA among class numbers. Labels of only -1 and 1 are two classes."""
    names = set(labels) - {""}
    markers = set(filter(means_unlabeled, names))
    classes = {name for name in names - markers if not _NO_NUMBER.fullmatch(name)}
    if len(classes) > 1 and all(is_number(name) and name[0] != "-" for name in classes):
        return names - classes
    return markers


def without_markers(grid: Grid, labels: list[str], notes: list[str]) -> list[str]:
    if not (markers := unlabeled_markers(labels)):
        return labels
    notes.append(
        f"Rows of {grid.source} marked {some(sorted(map(repr, markers)))} have no label, and join the pool "
        f"({sum(map(labels.count, markers)):,}). If that is a class, rename it."
    )
    return ["" if label in markers else label for label in labels]


def without_predicted(grid: Grid, labels: list[str], statuses: Sequence[str], notes: list[str]) -> list[str]:
    predicted = each_distinct(lambda status: plain(status) in ONLY_PREDICTED | _UNVERIFIED, statuses)
    kept = ["" if is_predicted else label for label, is_predicted in zip(labels, predicted, strict=True)]
    if count := kept.count("") - labels.count(""):
        notes.append(
            f"Rows of {grid.source} that were only predicted, or are in doubt, join the pool ({count:,}). "
            "To take them as labels, add --columns status=."
        )
    return kept


def one_label_each(grid: Grid, labels: list[str], images: Sequence[Hashable], notes: list[str]) -> list[str]:
    """In a table of sightings, an image that shows two classes can teach neither."""
    if _PER_SIGHTING.isdisjoint(map(plain, grid.header)):
        return labels
    classes = defaultdict(set)
    for image, label in zip(images, labels, strict=True):
        if label:
            classes[image].add(label)
    return _without_several(grid, labels, [row for row, image in enumerate(images) if len(classes[image]) > 1], notes)


def _without_several(grid: Grid, labels: list[str], rows: Sequence[int], notes: list[str]) -> list[str]:
    if rows:
        lines = some([str(grid.lines[row]) for row in rows])
        notes.append(f"Images with several classes join the pool, as each takes one: {grid.source} rows {lines}.")
    labels = labels.copy()
    for row in rows:
        labels[row] = ""
    return labels


def _mark(cell: str) -> float | None:
    text = cell.strip().lower()
    try:
        return float(_MARK_WORDS.get(text, text.replace(",", ".")))
    except ValueError:
        return None


def _is_one(cell: str) -> bool:
    return _mark(cell) == 1


def _is_binary(cell: str) -> bool:
    return _mark(cell) in (0, 1)

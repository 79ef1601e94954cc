"""Class names: what counts as the same one, and what looks like a slip."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from tailwise.core.errors import UserError
from tailwise.data.catalog import Catalog
from tailwise.data.limits import MAX_CLASSES, MAX_LABEL_LENGTH

UNSURE = "_unsure"  # the folder in which `predict --sort-into` keeps its doubtful images
_UNLABELED = ("unlabeled", "unlabelled", "nolabel", "notlabeled", "notlabelled")
_SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}


def clean_label(text: str) -> str:
    """Spacing and the way that accents are stored cannot be seen, so they never make another class."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def means_unlabeled(name: str) -> bool:
    """As tools and people name the folder, or fill the cell, of images that have no class yet."""
    return re.sub(r"[\s_-]", "", name).lower() in _UNLABELED or name == UNSURE


def some(items: Sequence[str], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, for a message."""
    more = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    return separator.join([*items[:limit], *more])


def label_problems(catalog: Catalog) -> list[str]:
    """Everything about the labels that only the user can settle, each with its rows."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, label in enumerate(catalog.labels):
        if label:
            rows[label].append(row)
    if len(rows) > MAX_CLASSES:
        raise UserError(f"There are {len(rows):,} classes; the limit is {MAX_CLASSES:,}. Is `label` the right column?")

    def used(label: str) -> str:
        places = [catalog.where(row) for row in rows[label][:3]]
        more = f" and {len(rows[label]) - 3:,} more" if len(rows[label]) > 3 else ""
        return f"{label[:60]!r} in {', '.join(places)}{more}"

    problems = [f"A label {fault}: {used(label)}." for label in rows if (fault := _fault(label))]
    alike, numbers = defaultdict(list), defaultdict(list)
    for label in rows:
        alike[_skeleton(label)].append(label)
        if re.fullmatch(r"\d+(\.\d+)?", label):
            numbers[float(label)].append(label)
    for labels in alike.values():
        if len(labels) > 1:
            problems.append(
                f"Labels are nearly the same: {'; '.join(map(used, labels))}. "
                "Spell them alike, or rename one if they are different classes."
            )
    for labels in numbers.values():  # within one table, 007 and 7 are meant; across two, a spreadsheet cut the zeros
        if len(labels) > 1 and not set.intersection(*({catalog.sources[row] for row in rows[x]} for x in labels)):
            problems.append(
                f"Labels are the same number: {'; '.join(map(used, labels))}. "
                "Spreadsheets drop zeros unless the column is formatted as text. Spell them alike."
            )
    return problems + _conflicts(catalog)


def require_sound_labels(catalog: Catalog) -> None:
    if problems := label_problems(catalog):
        raise UserError(some(problems, 10, "\n"))


def _fault(label: str) -> str:
    if label in _SPREADSHEET_ERRORS:
        return "is a spreadsheet's error value"
    if len(label) > MAX_LABEL_LENGTH:
        return f"is longer than the limit of {MAX_LABEL_LENGTH} characters"
    if any(unicodedata.category(letter) == "Cc" for letter in label):
        return "holds a control character"
    if any(unicodedata.category(letter) == "Cs" for letter in label):
        return "is not valid Unicode"
    return ""


def _skeleton(label: str) -> str:
    """Without case, invisible marks, a final stop or joints between words. A+ and A-, or 1-2 and 12, stay apart."""
    text = unicodedata.normalize("NFKC", label).casefold()
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cf").rstrip(".,; ")
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])", "", text) or label


def _conflicts(catalog: Catalog) -> list[str]:
    """One file with two labels. Separate files with equal bytes are a fact of real data, and `gather` handles them."""
    if not any(catalog.lines):
        return []
    first: dict[str, int] = {}
    problems = []
    for row, label in enumerate(catalog.labels):
        if label and (address := catalog.address(row)):
            other = first.setdefault(os.path.normpath(address), row)
            if catalog.labels[other] != label:
                problems.append(
                    f"One image has two labels: {catalog.labels[other]!r} in {catalog.where(other)} "
                    f"and {label!r} in {catalog.where(row)}. Keep one."
                )
    return problems

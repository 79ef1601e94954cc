"""Rows that tailwise wrote. One that is pasted under another header can be told only by what it holds."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError
from tailwise.data.grids import Grid
from tailwise.data.headings import HEADINGS, OWN_HEADINGS, plain
from tailwise.data.page_rows import how_labeled

_SUGGESTION_HEADER = ("path", "label", "guess", "reason", "group")
_SUGGESTION_REASON = re.compile(
    r"unlike anything labeled: |may be .+, a rare class with \d"
    r"|could be .+ \(\d+%\) or |adds variety to .+, which has \d"
)
_PREDICTION_HEADER = ("path", "label", "confidence", "error", "unfamiliar")
_AUDIT_DRAW = re.compile(r"\s*v\d+:")
_CONFIDENCE = re.compile(r"0[.,]\d+|1(\.0)?")


def is_own_table(grid: Grid) -> bool:
    """Whether `suggest`, `audit` or `label` wrote it. Its paths and columns are then as they wrote them."""
    has_marks = grid.has("guess", "reason") or grid.has("chance", "draw")
    return grid.has("path", "label") and (
        has_marks or (grid.has("how") and set(map(plain, grid.header)) <= OWN_HEADINGS)
    )


def pasted_header(header: Sequence[str], row: Sequence[str]) -> tuple[str, ...] | None:
    """The header that `suggest` or `predict` wrote above this row, if it is now under another."""
    if _SUGGESTION_REASON.match(row[3]):
        is_foreign = plain(header[0]) in HEADINGS["path"] and [plain(cell) for cell in header[3:4]] != ["reason"]
        return _SUGGESTION_HEADER if is_foreign else None
    is_too_long = len(row) > 4 and not any(header[4:5])
    if is_too_long and _CONFIDENCE.fullmatch(row[2]) and not row[3] and row[4].lower() in ("true", "false"):
        return _PREDICTION_HEADER + ("",) * (len(row) - len(_PREDICTION_HEADER))
    return None


def own_marks(grid: Grid, path_at: int | None) -> dict[str, list[Any]]:
    """A catalog's `active`, `draws` and `hows`."""
    suggested = [False] * len(grid)
    marks: dict[str, list[Any]] = {"draws": [None] * len(grid), "hows": [None] * len(grid)}
    for column in (column for at, column in enumerate(grid.columns) if at != path_at):
        cells = set(column)
        if reasons := set(filter(_SUGGESTION_REASON.match, cells)):
            suggested = [before or cell in reasons for before, cell in zip(suggested, column, strict=True)]
        if how_labeled(cells, Path(grid.source)):
            by_cell = {cell: how_labeled([cell], Path(grid.source)) for cell in cells}
            marks["hows"] = [before or by_cell[cell] for before, cell in zip(marks["hows"], column, strict=True)]
    if not any(suggested) and grid.has("guess", "reason"):  # the reasons may have been reworded
        explanations = zip(grid.column("guess"), grid.column("reason"), strict=True)
        suggested = [bool(guess.strip() and reason.strip()) for guess, reason in explanations]
    if grid.has("draw"):
        draws = zip(grid.column("chance"), grid.column("draw"), strict=True)
        marks["draws"] = [(chance, draw) if _AUDIT_DRAW.match(draw) else None for chance, draw in draws]
    return marks | {"active": list(map(any, zip(suggested, *marks.values(), strict=True)))}


def refuse_predictions(grid: Grid, label_at: int | None) -> None:
    """A column that `predict` only kept from its input holds no guesses."""
    is_ours = grid.has("confidence") and (grid.has("error") or grid.has("unfamiliar"))
    if not is_ours or label_at is None or (grid.has("label") and label_at != grid.place("label")):
        return
    for row, (label, confidence) in enumerate(zip(grid.columns[label_at], grid.column("confidence"), strict=True)):
        if label.strip() and confidence.strip():
            raise UserError(
                f"{grid.where(row)} is a guess from `tailwise predict`, not a label: a model that is trained or scored "
                "on guesses looks better than it is. Copy the path and label of only the rows that a person has "
                "checked into a new table, or let `tailwise suggest` pick images to label. As a list of unlabeled "
                "images, the file is fine."
            )

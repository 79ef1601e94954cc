"""Rows that the labeling page wrote: each says how it was labeled, and wins over other labels of its image."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

import numpy as np

from tailwise.core.stored import require_version
from tailwise.data.catalog import Catalog

VERSION = 1


class How(StrEnum):
    BULK = "bulk"  # accepted with the rest of a page
    PICKED = "picked"  # selected, and given its class
    SKIPPED = "skipped"  # seen, and left without a label
    CORRECTED = "corrected"  # it had another label
    CONFIRMED = "confirmed"  # it looked wrong to the model, and was kept
    RENAMED = "renamed"  # its class, in a folder or another table, was renamed or merged
    REMOVED = "removed"  # its label was taken away

    @property
    def cell(self) -> str:
        return f"page-v{VERSION}:{self}"


KEEPS_SAMPLING = (How.CONFIRMED, How.RENAMED)  # the model had no say in these, so they measure as the old row did
_CELL = re.compile(r"\s*page-v(\d+):(\w+)\s*")


def how_labeled(row: Iterable[str], table: Path) -> How | None:
    """Any cell may say it, as a row that is pasted under another header can be told only by what it holds."""
    for cell in row:
        if "page-v" in cell and (found := _CELL.fullmatch(cell)):
            require_version(table, int(found[1]), VERSION)
            return How(found[2]) if found[2] in tuple(How) else How.PICKED
    return None


def _rank(how: str, label: str) -> int:
    """A second look at a label wins over a first one. A row that was left blank says nothing."""
    if not label and how != How.REMOVED:
        return 0
    return 1 if how in (How.BULK, How.PICKED, How.SKIPPED) else 2


def with_corrections(catalog: Catalog) -> Catalog:
    """Without the rows from folders and other tables that a row of the page overrules."""

    def place(row: int) -> str:
        return os.path.normpath(catalog.address(row) or catalog.names[row])

    ranks = {row: _rank(how, catalog.labels[row]) for row, how in enumerate(catalog.hows) if how}
    winners = {place(row): row for row in sorted(ranks, key=ranks.__getitem__) if ranks[row]}
    if not winners or (all(catalog.hows) and len(set(catalog.sources)) == 1):
        return catalog
    overruled = {
        row: winner
        for row in range(len(catalog))
        if (winner := winners.get(place(row))) is not None and ranks.get(row, 0) < ranks[winner]
    }
    rows = np.setdiff1d(np.arange(len(catalog)), list(overruled))
    kept = catalog.take(rows)
    kept.ignored, kept.readings = catalog.ignored, catalog.readings
    for row, winner in zip(overruled, np.searchsorted(rows, list(overruled.values())).tolist(), strict=True):
        kept.groups[winner] = kept.groups[winner] or catalog.groups[row]
        kept.held_out[winner] |= catalog.held_out[row]
        if kept.hows[winner] in KEEPS_SAMPLING and catalog.labels[row]:
            kept.active[winner] = catalog.active[row]
    return kept

"""The table of an audit: each row says what chance it had, and which draw from which set of images it belongs to."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.core.stored import require_version
from tailwise.data.catalog import Catalog
from tailwise.data.decode import UNREADABLE, content_keys

VERSION = 1
_DRAW = re.compile(r"v(\d+):(\d+)/(\d+):([0-9a-f]+):[0-9a-f]+")  # version, drawn / of, the set, the sample


def set_digest(keys: np.ndarray) -> str:
    """Of the files' contents, whatever their names and order."""
    return hashlib.sha256(np.unique(keys[keys != UNREADABLE]).tobytes()).hexdigest()[:8]


def draw_name(sample: np.ndarray, population: int, keys: np.ndarray) -> str:
    return f"v{VERSION}:{len(sample)}/{population}:{set_digest(keys)}:{set_digest(sample)[:4]}"


@dataclass(frozen=True)
class AuditTable:
    """The rows that have a label."""

    catalog: Catalog
    weights: np.ndarray  # the images that each row stands for
    population: int
    digest: str  # of the set that it was drawn from

    @classmethod
    def of(cls, catalog: Catalog) -> "AuditTable":
        """Several audits of one set may be joined in it. Each counts in proportion to its labels."""
        rows = {}  # by draw and image, so that a table given twice counts once
        for row, key in enumerate(content_keys(catalog).tolist()):
            if catalog.labels[row]:
                rows[_draw_of(catalog, row)[0], key] = row
        catalog = catalog.take(sorted(rows.values()))
        draws = [_draw_of(catalog, row) for row in range(len(catalog))]
        if len({draw[4] for draw in draws}) > 1:
            raise UserError(f"{catalog.sources[0]} joins audits of different sets of images. Give one at a time.")
        sizes = {draw[0]: int(draw[2]) for draw in draws}
        if blank := sum(sizes.values()) - len(catalog):
            log.warning(
                "%s of the audit's rows have no label. The figures hold if those were not skipped for being hard.",
                blank,
            )
        chances = np.array([_chance_of(catalog, row) for row in range(len(catalog))])
        weights = np.array([sizes[draw[0]] for draw in draws]) / len(catalog) / chances
        return cls(catalog, weights, int(draws[0][3]), draws[0][4])


def _draw_of(catalog: Catalog, row: int) -> re.Match[str]:
    cells = catalog.draws[row]
    draw = cells and _DRAW.fullmatch(cells[1].strip())
    if not draw:
        raise UserError(
            f"{catalog.where(row)} is no row of an audit. Give the table that `tailwise audit` wrote, with its "
            "`chance` and `draw` columns as they were, and no other rows."
        )
    require_version(Path(catalog.sources[row]), int(draw[1]), VERSION)
    return draw


def _chance_of(catalog: Catalog, row: int) -> float:
    written = (catalog.draws[row] or ("", ""))[0].strip()
    with suppress(ValueError):  # a spreadsheet may write a decimal comma, or a percentage
        chance = float(written.removesuffix("%").replace(",", ".")) / (100 if written.endswith("%") else 1)
        if 0 < chance <= 1:
            return chance
    raise UserError(f"{catalog.where(row)} has the chance {written!r}. It must be as `tailwise audit` wrote it.")

"""Each class's share of a set of images, as a table."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.image_set import ImageSet
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.labels import some
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.report.caveats import OTHER
from tailwise.runs.saved import SavedRun
from tailwise.stats.prevalence import Counts

HEADER = ["class", "share", "low", "high", "count", "predicted", "unfamiliar", "count_low", "count_high"]


def count_images(run: SavedRun, images: Any, by: str | None, out: Path | None, *, audit: Any, force: bool) -> Table:
    if by not in (None, "folder", "group"):
        raise UserError(f"--by must be folder or group, not {by!r}.")
    catalog = list_images(images)
    if by == "group" and not any(catalog.groups):
        raise UserError("--by group needs a table of images with a filled-in `group` column.")
    output = claim_table(out, "count", catalog.sources, force=force) if out else None
    seen = ImageSet(run, catalog, audit)
    if copies := len(seen.scored.readable) - len(seen.distinct):
        log.warning("%s files are exact copies of others. Each picture counts once, except in `predicted`.", copies)
    seen.explain()
    if by is None:
        return Table(HEADER, _rows(seen, seen.scored.readable, seen.counts())).saved(output)
    parts = defaultdict(list)
    for row in seen.scored.readable.tolist():
        parts[catalog.groups[row] if by == "group" else posixpath.dirname(catalog.names[row]) or "."].append(row)
    table, shifted = [], []
    for name, rows in sorted(parts.items()):
        counts = seen.counts(np.array(rows))
        table += [(name, *cells) for cells in _rows(seen, np.array(rows), counts)]
        shifted += [name] * counts.shifted
    if shifted:
        log.warning(
            "Unlike the labels, and so with wide intervals, until `tailwise audit` checks them: %s.", some(shifted, 10)
        )
    return Table([by, *HEADER], table).saved(output)


def _rows(seen: ImageSet, rows: np.ndarray, counts: Counts) -> list[tuple[Any, ...]]:
    names, found, guesses = [*seen.run.predictor.classes, OTHER], counts.prevalence, seen.summaries.top.guesses[rows]
    flagged = guesses[seen.summaries.outlier_scores[rows] > 1]
    shares = (found.share, found.low, found.high)
    images = [(share * counts.images).round(2) for share in shares]
    tallies = [np.bincount(part, minlength=len(names)) for part in (guesses, flagged)]
    return list(zip(names, *shares, images[0], *tallies, *images[1:], strict=True))[
        : len(names) - (not counts.has_other)
    ]

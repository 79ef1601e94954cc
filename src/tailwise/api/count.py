"""Each class's share of a set of images, as a table."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.image_set import ImageSet, warn_of_caveat
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.runs.saved import SavedRun
from tailwise.stats.prevalence import Counts

HEADER = ["class", "share", "low", "high", "count", "predicted", "unfamiliar"]


def count_images(run: SavedRun, images: Any, by: str | None, out: Path | None, *, force: bool) -> Table:
    if by not in (None, "folder", "group"):
        raise UserError(f"--by must be folder or group, not {by!r}.")
    catalog, classes = list_images(images), run.predictor.classes
    if by == "group" and not any(catalog.groups):
        raise UserError("--by group needs a table of images with a filled-in `group` column.")
    output = claim_table(out, "count", catalog.sources, force=force) if out else None
    seen = ImageSet(run, catalog)
    _explain(seen)
    warn_of_caveat(run)
    if by is None:
        return Table(HEADER, _rows(classes, seen, seen.scored.readable, seen.counter.whole)).saved(output)
    parts = defaultdict(list)
    for row in seen.scored.readable.tolist():
        parts[catalog.groups[row] if by == "group" else posixpath.dirname(catalog.names[row]) or "."].append(row)
    table = []
    for name in sorted(parts):
        rows = np.array(parts[name])
        counts = seen.counter.whole if len(parts) == 1 else seen.counter.part(seen.distinct(rows))
        table += [(name, *cells) for cells in _rows(classes, seen, rows, counts)]
    return Table([by, *HEADER], table).saved(output)


def _rows(classes: list[str], seen: ImageSet, rows: np.ndarray, counts: Counts) -> list[tuple[Any, ...]]:
    guesses, found = seen.scored.guesses[rows], counts.prevalence
    tallies = [np.bincount(part, minlength=len(classes)) for part in (guesses, guesses[seen.outlier_scores[rows] > 1])]
    images = (found.share * counts.images).round(2)
    return list(zip(classes, found.share, found.low, found.high, images, *tallies, strict=True))


def _explain(seen: ImageSet) -> None:
    readable, apart = seen.scored.readable, seen.counter.whole.apart
    if copies := len(readable) - len(seen.rows):
        log.warning("%s files are exact copies of others. Each picture counts once, except in `predicted`.", copies)
    if apart:
        log.warning(
            "%s of %s images are unlike anything labeled, too many for chance: a new class, or a new site or camera. "
            "About %s were set apart, and the shares, which describe the rest, may be off. `suggest` will offer some.",
            *(f"{number:,.0f}" for number in ((seen.outlier_scores[readable] > 1).sum(), len(readable), apart)),
        )

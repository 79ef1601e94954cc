"""Each class's share of a set of images, as a table."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.census import Census
from tailwise.api.survey import Survey, advisor_of, survey
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.inference.classifier import Classifier


def count(
    classifier: Classifier,
    run: Path,
    images: Any,
    by: str | None = None,
    out: Path | None = None,
    *,
    force: bool = False,
) -> Table:
    if by not in (None, "folder", "group"):
        raise UserError(f"--by must be folder or group, not {by!r}.")
    advisor, catalog = advisor_of(classifier, run), list_images(images)
    if by == "group" and not any(catalog.groups):
        raise UserError("--by group needs a table of images with a filled-in `group` column.")
    output = claim_table(out, "count", catalog.sources, force=force) if out else None
    seen = survey(classifier, advisor, catalog)
    taker = seen.census_taker(advisor)
    _explain_count(advisor, seen, taker.whole)
    header = ["class", "share", "low", "high", "count", "predicted", "unfamiliar"]
    if by is None:
        return Table(header, _count_rows(classifier.classes, seen, seen.readable, taker.whole)).saved(output)
    parts = defaultdict(list)
    for row in seen.readable.tolist():
        parts[catalog.groups[row] if by == "group" else posixpath.dirname(catalog.names[row]) or "."].append(row)
    table = []
    for name in sorted(parts):
        rows = np.array(parts[name])
        census = taker.whole if len(parts) == 1 else taker.part(seen.distinct(rows))
        table += [(name, *cells) for cells in _count_rows(classifier.classes, seen, rows, census)]
    return Table([by, *header], table).saved(output)


def _count_rows(classes: list[str], seen: Survey, rows: np.ndarray, census: Census) -> list[tuple[Any, ...]]:
    guesses, shares = seen.guesses[rows], census.shares
    tallies = [np.bincount(part, minlength=len(classes)) for part in (guesses, guesses[seen.unfamiliar[rows]])]
    counts = (shares.share * census.images).round(2)
    return list(zip(classes, shares.share, shares.low, shares.high, counts, *tallies, strict=True))


def _explain_count(advisor: Advisor, seen: Survey, whole: Census) -> None:
    if copies := len(seen.readable) - len(seen.distinct(seen.readable)):
        log.warning("%s files are exact copies of others. Each picture counts once, except in `predicted`.", copies)
    if whole.apart:
        log.warning(
            "%s of %s images are unlike anything labeled, too many for chance: a new class, or a new site or camera. "
            "About %s were set apart, and the shares, which describe the rest, may be off. `suggest` will offer some.",
            *(f"{number:,.0f}" for number in (seen.unfamiliar[seen.readable].sum(), len(seen.readable), whole.apart)),
        )
    if advisor.caveat:
        log.warning("%s", advisor.caveat)

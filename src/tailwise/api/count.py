"""Each class's share of a set of images, as a table."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.count_keys import burst_numbers, key_values
from tailwise.api.image_set import ImageSet
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.headings import apart_from
from tailwise.data.labels import some
from tailwise.data.listing import list_images
from tailwise.data.reading import Inputs
from tailwise.data.sheets import claim_table
from tailwise.report.caveats import OTHER
from tailwise.runs.saved import SavedRun
from tailwise.stats.prevalence import Counts

HEADER = ["class", "share", "low", "high", "count", "predicted", "unfamiliar", "count_low", "count_high"]


def count_images(
    run: SavedRun,
    images: Any,
    by: str | Sequence[str] | None,
    out: Path | None,
    *,
    unit: str = "image",
    audit: Any,
    force: bool,
) -> Table:
    if unit not in ("image", "burst"):
        raise UserError(f"--unit must be image or burst, not {unit!r}.")
    catalog, keys = list_images(images), list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    values = key_values(catalog, keys)
    bursts = burst_numbers(catalog, Inputs.of(images).options.columns.get("burst")) if unit == "burst" else None
    output = claim_table(out, "count", catalog.sources, force=force) if out else None
    seen = ImageSet(run, catalog, audit)
    if copies := len(seen.scored.readable) - len(seen.distinct):
        log.warning("%s files are exact copies of others. Each picture counts once, except in `predicted`.", copies)
    seen.explain()
    parts = defaultdict(list)
    for row in seen.scored.readable.tolist():
        parts[tuple(column[row] for column in values)].append(row)
    table, shifted = [], []
    for part, rows in sorted(parts.items()):
        counts = seen.counts(np.array(rows), bursts)
        table += [(*part, *cells) for cells in _rows(seen, np.array(rows), counts, bursts)]
        shifted += [" / ".join(part)] if keys and counts.shifted else []
    if shifted:
        log.warning(
            "Unlike the labels, and so with wide intervals, until `tailwise audit` checks them: %s.", some(shifted, 10)
        )
    return Table([*apart_from(HEADER, keys), *HEADER], table).saved(output)


def _rows(seen: ImageSet, rows: np.ndarray, counts: Counts, bursts: np.ndarray | None) -> list[tuple[Any, ...]]:
    names, found = [*seen.run.predictor.classes, OTHER], counts.prevalence
    guesses, flags = seen.summaries.top.guesses[rows], seen.summaries.outlier_scores[rows] > 1
    if bursts is not None:
        guesses, flags = _by_majority(bursts[rows], guesses, flags)
    shares = (found.share, found.low, found.high)
    amounts = [(share * counts.images).round(2) for share in shares]
    tallies = [np.bincount(part, minlength=len(names)) for part in (guesses, guesses[flags])]
    table = list(zip(names, *shares, amounts[0], *tallies, *amounts[1:], strict=True))
    return table if counts.has_other else table[:-1]


def _by_majority(bursts: np.ndarray, guesses: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each burst's commonest guess, and whether most of its frames are flagged."""
    members = np.unique(bursts, return_inverse=True)[1]
    (owners, classes), votes = np.unique([members, guesses], axis=1, return_counts=True)
    order = np.lexsort((-votes, owners))
    winners = order[np.unique(owners[order], return_index=True)[1]]
    return classes[winners], 2 * np.bincount(members, flags) > np.bincount(members)

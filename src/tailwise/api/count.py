"""Each class's share of a set of images, as a table."""

import math
import time
from collections import Counter, defaultdict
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
from tailwise.stats.strata import interleave_classes

HEADER = ["class", "share", "low", "high", "count", "predicted", "unfamiliar", "count_low", "count_high"]
CLOSING_SHARE = 0.15  # of a time limit, to hash the sample and count it

Place = tuple[str, ...]  # a value for each key


def count_images(
    run: SavedRun,
    images: Any,
    by: str | Sequence[str] | None,
    out: Path | None,
    *,
    unit: str = "image",
    audit: Any,
    deadline: float = math.inf,
    force: bool,
) -> Table:
    if unit not in ("image", "burst"):
        raise UserError(f"--unit must be image or burst, not {unit!r}.")
    if audit is not None and deadline < math.inf:
        raise UserError("An audit speaks for all of its images, so leave --time-limit out. It has scored them already.")
    catalog, keys = list_images(images), list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    values = key_values(catalog, keys)
    bursts = burst_numbers(catalog, Inputs.of(images).options.columns.get("burst")) if unit == "burst" else None
    output = claim_table(out, "count", catalog.sources, force=force) if out else None
    places = list(zip(*values, strict=True)) if keys else [()] * len(catalog)  # each image's part of the table
    units = np.arange(len(catalog)) if bursts is None else bursts
    if deadline < math.inf:
        order = _sampling_order(places, units)
        catalog, places, units = catalog.take(order), [places[row] for row in order], units[order]
        bursts, deadline = None if bursts is None else units, deadline - CLOSING_SHARE * (deadline - time.monotonic())
    seen = ImageSet(run, catalog, audit, deadline)
    unseen = _unseen_units(places, units, len(seen.keys))
    if copies := len(seen.scored.readable) - len(seen.distinct):
        log.warning("%s files are exact copies of others. Each picture counts once, except in `predicted`.", copies)
    seen.explain()
    parts = defaultdict(list)
    for row in seen.scored.readable.tolist():
        parts[places[row]].append(row)
    table, shifted = [], []
    for part, rows in sorted(parts.items()):
        counts = seen.counts(np.array(rows), bursts)
        if part in unseen:
            counts = counts.as_sample_of(round(counts.images) + unseen.pop(part))
        table += [(*part, *cells) for cells in _rows(seen, np.array(rows), counts, bursts)]
        shifted += [" / ".join(part)] if keys and counts.shifted else []
    if len(seen.keys) < len(catalog):
        log.info("The counts rest on a random %s of the %s images.", f"{len(seen.keys):,}", f"{len(catalog):,}")
    if unseen:
        log.warning("Left out, as the time ran out: %s.", some([" / ".join(part) for part in sorted(unseen)], 10))
    if shifted:
        log.warning(
            "Unlike the labels, and so with wide intervals, until `tailwise audit` checks them: %s.", some(shifted, 10)
        )
    return Table([*apart_from(HEADER, keys), *HEADER], table).saved(output)


def _sampling_order(places: Sequence[Place], units: np.ndarray) -> np.ndarray:
    """All rows, so that the first ones are a random sample of each part's units. The parts take turns."""
    numbers = {place: number for number, place in enumerate(dict.fromkeys(places))}
    cells, members = np.unique([[numbers[place] for place in places], units], axis=1, return_inverse=True)
    return np.argsort(interleave_classes(cells[0]).argsort()[members], kind="stable")


def _unseen_units(places: Sequence[Place], units: np.ndarray, scored: int) -> Counter[Place]:
    """For each part, its units with no image among the first `scored`."""
    if scored == len(places):
        return Counter()
    cells = list(zip(places, units.tolist(), strict=True))
    return Counter(place for place, _ in set(cells[scored:]) - set(cells[:scored]))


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

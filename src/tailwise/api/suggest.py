"""The images to label next, as a table that `fit` reads back."""

from pathlib import Path
from typing import Any

import numpy as np

from tailwise.analysis.suggestions import choose
from tailwise.api.survey import advisor_of, survey
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.inference.classifier import Classifier

MAX_SUGGESTIONS = 10_000


def suggest(
    classifier: Classifier, run: Path, pool: Any, n: int = 100, out: Path | None = None, *, force: bool = False
) -> Table:
    if not 1 <= n <= MAX_SUGGESTIONS:
        raise UserError(f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}, not {n}.")
    advisor, catalog = advisor_of(classifier, run), list_images(pool)
    output = claim_table(out, "suggest", catalog.sources, force=force) if out else None
    seen = survey(classifier, advisor, catalog, keep_features=True)
    rows = seen.distinct(seen.readable)
    rows = rows[(seen.known[rows] < 0) & ~np.isin(seen.keys[rows], advisor.evidence.declined)]
    if not len(rows):
        raise UserError("Each of these images is labeled already, or was suggested before and left blank.")
    mix = seen.census_taker(advisor).whole.mix()
    picks = choose(advisor, seen.features, seen.logits, seen.unfamiliar, rows, mix, n)
    if len(picks) < n:
        log.warning("Only %d images are left to suggest: the others are labeled, skipped or copies.", len(picks))
    folder = Path() if out is None else out.parent
    header = ["path", "label", "guess", "reason"] + ["group"] * any(catalog.groups)
    table = [(catalog.reference(row, folder), "", guess, why, catalog.groups[row]) for row, guess, why in picks]
    return Table(header, [cells[: len(header)] for cells in table]).saved(output, for_editing=True)

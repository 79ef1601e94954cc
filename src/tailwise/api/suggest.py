"""The images to label next, as a table that `fit` reads back."""

from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.image_set import ImageSet
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.runs.saved import SavedRun
from tailwise.stats.active_sampling import choose_rows, explain_choice

MAX_SUGGESTIONS = 10_000


def suggest_images(run: SavedRun, pool: Any, n: int, out: Path | None, *, force: bool) -> Table:
    if not 1 <= n <= MAX_SUGGESTIONS:
        raise UserError(f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}, not {n}.")
    catalog = list_images(pool)
    output = claim_table(out, "suggest", catalog.sources, force=force) if out else None
    seen = ImageSet(run, catalog, keep_logits=True, keep_features=True)
    labeled, logits = seen.labeled, seen.scored.logits
    rows = seen.unlabeled[~np.isin(seen.keys[seen.unlabeled], labeled.declined)]
    if not len(rows):
        raise UserError("Each of these images is labeled already, or was suggested before and left blank.")
    picks = choose_rows(
        labeled.features,
        labeled.labels,
        seen.scored.features,
        logits,
        seen.summaries.outlier_scores,
        rows=rows,
        prior=seen.modelled.prior(),
        copy_distance=run.counter.detector.near_copy,
        n=n,
    )
    if len(picks) < n:
        log.warning("Only %d images are left to suggest: the others are labeled, skipped or copies.", len(picks))
    folder, table = Path() if out is None else out.parent, []
    header = ["path", "label", "guess", "reason"] + ["group"] * any(catalog.groups)
    for row in picks.tolist():
        why = explain_choice(
            run.predictor.classes, labeled.labels.counts, logits[row], seen.summaries.outlier_scores[row] > 1
        )
        table.append((catalog.reference(row, folder), "", *why, catalog.groups[row])[: len(header)])
    return Table(header, table).saved(output, for_editing=True)

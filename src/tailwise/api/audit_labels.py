"""Reading a filled-in audit for one model, which may not have learned from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.audits import AuditTable
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys
from tailwise.data.labels import require_sound_labels
from tailwise.data.listing import list_labeled
from tailwise.data.origins import Memory
from tailwise.runs.saved import SavedRun

CHANCE_OVERLAP = 0.25  # of an audit; a few of its images may have been suggested too, and those are only left out


def read_audit(run: SavedRun, source: Any) -> AuditTable:
    table, classes = AuditTable.of(list_labeled(source)), run.predictor.classes
    # A slip of the pen would pass for a new class.
    names = Catalog.of(Memory([]), classes, "the model's classes", labels=classes)
    require_sound_labels(Catalog.concat([table.catalog, names]))
    trained = np.isin(content_keys(table.catalog), run.require_labeled().keys)
    if trained.mean() > CHANCE_OVERLAP:
        raise UserError(
            f"The model was trained on {trained.sum():,} of this audit's {len(trained):,} images, so the audit cannot "
            "score it. Draw a new one for this model with `tailwise audit`."
        )
    if trained.any():
        log.warning("Left out %s audited images that the model was trained on.", trained.sum())
    return replace(table, catalog=table.catalog.take(~trained), weights=table.weights[~trained])

"""Scoring a model on labeled images."""

from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.decode import content_keys
from tailwise.data.labels import some
from tailwise.data.listing import list_labeled
from tailwise.predictors.scoring import score_images
from tailwise.runs.saved import SavedRun
from tailwise.stats.metrics import summary_scores


def evaluate_images(run: SavedRun, labeled: Any) -> dict[str, Any]:
    catalog = list_labeled(labeled)
    catalog = catalog.take(np.array([bool(label) for label in catalog.labels], bool))
    if run.labeled is None:
        log.warning("Without the whole run folder, images that trained the model cannot be told and left out.")
    trained = np.isin(content_keys(catalog), run.labeled.keys if run.labeled else [])
    if trained.all():
        raise UserError("The model was trained on all of these images, so they cannot score it. Give others.")
    if trained.any():
        log.warning("Left out %s images that the model was trained on, as they would flatter it.", f"{trained.sum():,}")
    catalog, known = catalog.take(~trained), run.predictor.classes
    unknown = sorted(set(catalog.labels) - set(known))
    if len(unknown) == len(set(catalog.labels)):
        raise UserError(f"None of these labels ({some(unknown)}) is a class of the model ({some(known)}).")
    index = {name: number for number, name in enumerate(known + unknown)}
    labels, scored = np.array([index[label] for label in catalog.labels]), score_images(run.predictor, catalog)
    scored.warn_of_unreadable()
    result = summary_scores(labels[scored.readable], scored.guesses[scored.readable], known + unknown)
    return result | {
        "absent_classes": [name for name in known if not result["per_class"][name]["support"]],
        "unknown_classes": unknown,
        "unreadable": scored.unreadable,
        "trained_on": int(trained.sum()),
    }

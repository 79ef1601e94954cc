"""Scoring a model on labeled images."""

from typing import Any

import numpy as np

from tailwise.api.audit_labels import read_audit
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys
from tailwise.data.labels import some
from tailwise.data.listing import list_labeled
from tailwise.predictors.scoring import score_images
from tailwise.runs.saved import SavedRun
from tailwise.stats.audit import audited_interval, labels_to_halve
from tailwise.stats.metrics import summary_scores


def evaluate_images(run: SavedRun, labeled: Any) -> dict[str, Any]:
    given = list_labeled(labeled)
    given = given.take(np.array([bool(label) for label in given.labels], bool))
    audit = read_audit(run, given) if any(given.draws) else None
    catalog, known = audit.catalog if audit else _unseen(run, given), run.predictor.classes
    unknown = sorted(set(catalog.labels) - set(known))
    if len(unknown) == len(set(catalog.labels)):
        raise UserError(f"None of these labels ({some(unknown)}) is a class of the model ({some(known)}).")
    index = {name: number for number, name in enumerate(known + unknown)}
    scored = score_images(run.predictor, catalog)
    scored.warn_of_unreadable()
    labels = np.array([index[label] for label in catalog.labels])[scored.readable]
    guesses, weights = (
        scored.summaries.top.guesses[scored.readable],
        (audit.weights if audit else np.ones(len(catalog)))[scored.readable],
    )
    result = summary_scores(labels, guesses, known + unknown, weights)
    result |= {
        "absent_classes": [name for name in known if not result["per_class"][name]["support"]],
        "unknown_classes": unknown,
        "unreadable": scored.unreadable,
        "trained_on": len(given) - len(catalog),
    }
    if audit:
        result["audit"] = {
            "images": audit.population,
            "labels": len(labels),
            "accuracy_interval": audited_interval(labels == guesses, weights),
            "balanced_accuracy_interval": audited_interval(
                labels == guesses, weights / np.bincount(labels, weights)[labels]
            ),
            "labels_to_halve": labels_to_halve(len(labels), audit.population),
        }
    return result


def _unseen(run: SavedRun, catalog: Catalog) -> Catalog:
    if run.labeled is None:
        log.warning("Without the whole run folder, images that trained the model cannot be told and left out.")
    trained = np.isin(content_keys(catalog), run.labeled.keys if run.labeled else [])
    if trained.all():
        raise UserError("The model was trained on all of these images, so they cannot score it. Give others.")
    if trained.any():
        log.warning("Left out %s images that the model was trained on, as they would flatter it.", f"{trained.sum():,}")
    return catalog.take(~trained)

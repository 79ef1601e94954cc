"""Scoring a classifier on labeled images."""

from pathlib import Path
from typing import Any

import numpy as np

from tailwise.analysis.metrics import scores
from tailwise.api.survey import advisor_if_any
from tailwise.core.errors import UserError
from tailwise.core.progress import log, progress
from tailwise.data.decode import content_keys
from tailwise.data.labels import some
from tailwise.data.listing import list_labeled
from tailwise.inference.classifier import Classifier


def evaluate(classifier: Classifier, labeled: Any, run: Path | None = None) -> dict[str, Any]:
    catalog = list_labeled(labeled)
    catalog = catalog.take(np.array([bool(label) for label in catalog.labels], bool))
    advisor = run and advisor_if_any(classifier, run)
    trained = np.isin(content_keys(catalog), advisor.evidence.labeled.keys if advisor else [])
    if trained.all():
        raise UserError("The model was trained on all of these images, so they cannot score it. Give others.")
    if trained.any():
        log.warning("Left out %s images that the model was trained on, as they would flatter it.", f"{trained.sum():,}")
    catalog = catalog.take(~trained)
    known = classifier.classes
    unknown = sorted(set(catalog.labels) - set(known))
    if len(unknown) == len(set(catalog.labels)):
        raise UserError(f"None of these labels ({some(unknown)}) is a class of the model ({some(known)}).")
    index = {name: number for number, name in enumerate(known + unknown)}
    labels = np.array([index[label] for label in catalog.labels])
    predictions, errors = np.zeros(len(catalog), np.int64), []
    with progress("Scoring", len(catalog)) as bar:
        for scored in classifier.scores(catalog):
            predictions[scored.rows] = scored.logits.argmax(1)
            errors += scored.errors
            bar.update(len(scored.rows))
    unreadable = {catalog.where(row): error for row, error in enumerate(errors) if error}
    readable = np.array([not error for error in errors])
    if not readable.any():
        raise UserError(f"None of the images can be read. The first is {catalog.where(0)}: {errors[0]}.")
    if unreadable:
        log.warning("Left out %d unreadable images: %s", len(unreadable), some(list(unreadable)))
    result = scores(labels[readable], predictions[readable], known + unknown)
    absent = [name for name in known if not result["per_class"][name]["support"]]
    result["trained_on"] = int(trained.sum())
    return result | {"absent_classes": absent, "unknown_classes": unknown, "unreadable": unreadable}

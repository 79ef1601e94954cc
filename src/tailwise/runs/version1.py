"""Runs in format 1, whose evidence file also holds what is now part of the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tailwise.predictors.base import Predictor
from tailwise.runs.labeled_set import LabeledSet
from tailwise.stats.calibration import calibrate
from tailwise.stats.held_out import HeldOut, Provenance
from tailwise.stats.outliers import NO_ROWS, OutlierDetector
from tailwise.stats.splits import Labels


def migrate(
    predictor: Predictor, stored: Mapping[str, np.ndarray], about: Mapping[str, Any]
) -> tuple[Predictor, LabeledSet]:
    def part(name: str, source: Provenance) -> tuple[Labels, HeldOut]:
        classes, groups, active, logits = (
            stored[f"{name}.{each}"] for each in ("labels", "groups", "chosen", "logits")
        )
        labels = Labels(classes, groups, active, len(predictor.classes))
        rows = np.flatnonzero(np.isfinite(logits).all(axis=1))
        return labels, HeldOut(logits[rows], labels.take(rows), rows, source)

    labels, held_out = part("labeled", "teacher" if about["memorised"] else "cross-validation")
    validation = part("val", "validation")[1] if "val.labels" in stored else HeldOut.none(labels)
    temperature, errors = calibrate(held_out, validation, stored["unseen_logits"], about.get("temperature"))
    features = stored["labeled.features"]
    detector = OutlierDetector.fit(features, labels, stored.get("val.features", NO_ROWS), stored["unseen_features"])
    labeled = LabeledSet(
        labels=labels,
        features=features,
        encoder_saw_labels=about["memorised"],
        keys=stored["labeled.keys"],
        val_keys=stored.get("val.keys", np.zeros(0, np.uint64)),
        val_classes=validation.labels.classes,
        declined=stored["declined"],
        errors=errors,
    )
    return replace(predictor, temperature=temperature, calibrated_on=errors.basis, detector=detector), labeled

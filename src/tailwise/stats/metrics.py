"""Scores of predictions against known labels. scikit-learn has them too, but takes a second to import."""

from typing import Any, NamedTuple

import numpy as np


class ClassScores(NamedTuple):
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray


def class_scores(
    labels: np.ndarray, predictions: np.ndarray, num_classes: int, weights: np.ndarray | None = None
) -> ClassScores:
    """-1 in either array stands for no class. A score with nothing to divide by is zero."""
    weights = np.ones(len(labels)) if weights is None else weights
    right, called, present = (
        np.bincount(classes[classes >= 0], weights[classes >= 0], num_classes).clip(floor)
        for classes, floor in (
            (np.where(labels == predictions, labels, -1), 0),
            (predictions, 1e-300),
            (labels, 1e-300),
        )
    )
    support = np.bincount(labels[labels >= 0], minlength=num_classes)
    return ClassScores(right / called, right / present, 2 * right / (called + present), support)


def summary_scores(
    labels: np.ndarray, predictions: np.ndarray, classes: list[str], weights: np.ndarray | None = None
) -> dict[str, Any]:
    """Both arrays index `classes`. A class with no image has no recall, and stays out of the means."""
    precision, recall, f1, support = class_scores(labels, predictions, len(classes), weights)
    columns = zip(classes, recall.tolist(), precision.tolist(), support.tolist(), strict=True)
    return {
        "balanced_accuracy": float(recall[support > 0].mean()),
        "accuracy": float(np.average(labels == predictions, weights=weights)),
        "macro_f1": float(f1[support > 0].mean()),
        "per_class": {
            name: {"recall": found if count else None, "precision": right, "support": count}
            for name, found, right, count in columns
        },
    }

"""Scores of predictions against known labels. scikit-learn has them too, but takes a second to import."""

from typing import Any, NamedTuple

import numpy as np


class ClassScores(NamedTuple):
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray


def class_scores(labels: np.ndarray, predictions: np.ndarray, num_classes: int) -> ClassScores:
    """-1 in either array stands for no class. A score with nothing to divide by is zero."""
    right, called, support = (
        np.bincount(classes[classes >= 0], minlength=num_classes)
        for classes in (labels[labels == predictions], predictions, labels)
    )
    return ClassScores(right / called.clip(1), right / support.clip(1), 2 * right / (called + support).clip(1), support)


def summary_scores(labels: np.ndarray, predictions: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """Both arrays index `classes`. A class with no image has no recall, and stays out of the means."""
    precision, recall, f1, support = class_scores(labels, predictions, len(classes))
    columns = zip(classes, recall.tolist(), precision.tolist(), support.tolist(), strict=True)
    return {
        "balanced_accuracy": float(recall[support > 0].mean()),
        "accuracy": float(np.mean(labels == predictions)),
        "macro_f1": float(f1[support > 0].mean()),
        "per_class": {
            name: {"recall": found if count else None, "precision": right, "support": count}
            for name, found, right, count in columns
        },
    }

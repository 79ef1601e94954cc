"""Scores of predictions against known labels."""

from typing import Any

import numpy as np


def scores(labels: np.ndarray, predictions: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """Both arrays index `classes`. A class with no image has no recall, and stays out of the means."""
    support = np.bincount(labels, minlength=len(classes))
    predicted = np.bincount(predictions, minlength=len(classes))
    right = np.bincount(labels[labels == predictions], minlength=len(classes))
    present = support > 0
    return {
        "balanced_accuracy": float((right[present] / support[present]).mean()),
        "accuracy": float(right.sum() / support.sum()),
        "macro_f1": float((2 * right[present] / (support + predicted)[present]).mean()),
        "per_class": {
            name: {"recall": hits / count if count else None, "precision": hits / max(calls, 1), "support": count}
            for name, hits, count, calls in zip(
                classes, right.tolist(), support.tolist(), predicted.tolist(), strict=True
            )
        },
    }

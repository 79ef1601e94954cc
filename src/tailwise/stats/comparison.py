"""Whether the pool helped, from the same held-out rows under two models."""

from dataclasses import dataclass

import numpy as np

from tailwise.stats.accuracy import Z95, design_effect, effective_size
from tailwise.stats.calibration import softmax
from tailwise.stats.held_out import HeldOut

MIN_ROWS = 20  # fewer held-out images never show that one model is better
DOUBT = 1.0  # standard errors by which the labels alone must lead before the pool is set aside


@dataclass(frozen=True)
class Comparison:
    """Balanced accuracies from 0 to 1; NaN if no image could be held out."""

    labels_only: float
    with_pool: float
    margin: float  # half the width of a 95% interval for the difference
    prefers_pool: bool


def compare(labels_only: HeldOut, with_pool: HeldOut) -> Comparison:
    """Accuracy moves in whole images of the rarest classes, too coarsely to choose by, so the Brier score decides."""
    if not len(labels_only.iid()):  # labels that were picked measure nothing, but can still choose
        prefers_pool = bool(len(labels_only)) and compare(labels_only.as_iid(), with_pool.as_iid()).prefers_pool
        return Comparison(np.nan, np.nan, np.nan, prefers_pool)
    labels_only, with_pool = labels_only.iid(), with_pool.iid()
    labels = labels_only.labels
    briers = [np.square(softmax(each.logits) - labels.one_hot()).sum(1) for each in (labels_only, with_pool)]
    lead, error = _mean_and_error(briers[1] - briers[0], labels.weights(), labels.groups)
    prefers_pool = lead <= DOUBT * error
    weights = 1 / labels.counts[labels.classes]
    _, error = _mean_and_error(1.0 * with_pool.correct - labels_only.correct, weights, labels.groups)
    # As if one more image had gone each way: two models that agree on a few images are not known to be equal.
    error = np.sqrt(error**2 + 2 / effective_size(weights) ** 2)
    alone, together = (float(np.average(each.correct, weights=weights)) for each in (labels_only, with_pool))
    margin = max(float(Z95 * error), abs(together - alone) * (len(labels) < MIN_ROWS))
    return Comparison(alone, together, margin, together > alone if abs(together - alone) > margin else prefers_pool)


def _mean_and_error(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    residuals = weights * (values - mean) / weights.sum()
    return mean, float(np.sqrt(np.square(residuals).sum() * design_effect(residuals, groups)))

"""Whether the pool helped, from the same held-out rows under two models."""

from dataclasses import dataclass

import numpy as np

from tailwise.analysis.accuracy import Z95, group_effect
from tailwise.analysis.calibration import calibrated
from tailwise.probe.folds import Labels

MIN_ROWS = 20  # fewer held-out images support no figure at all
DOUBT = 1.0  # standard errors by which the labels alone must lead before the pool is set aside


@dataclass(frozen=True)
class Comparison:
    """Balanced accuracies from 0 to 1; NaN if too few images could be held out."""

    labels_only: float
    with_pool: float
    margin: float  # half the width of a 95% interval for the difference
    prefers_pool: bool

    def verdict(self, kept_pool: bool) -> str:
        kept = f"The saved model uses {'the pool' if kept_pool else 'the labels alone'}"
        if (
            kept_pool == self.prefers_pool
            and not np.isnan(self.margin)
            and kept_pool == (self.with_pool < self.labels_only)
        ):
            kept += ", as the labels alone were not clearly better" if kept_pool else ", for its better probabilities"
        if np.isnan(self.margin):
            return f"The labels are too few to tell whether the pool helped. {kept}."
        gain = self.with_pool - self.labels_only
        if gain > self.margin:
            finding = "The pool helped"
        elif gain < -self.margin:
            finding = "The pool hurt"
        elif self.margin < 0.01:
            finding = "The pool made no real difference"
        else:
            finding = "The labels are too few to tell whether the pool helped"
        return (
            f"{finding}: cross-validated balanced accuracy is {self.with_pool:.1%} with it and {self.labels_only:.1%} "
            f"on the labels alone, a change of {100 * gain:+.1f} ± {100 * self.margin:.1f} points. {kept}."
        )


def compare(labels_only: np.ndarray, with_pool: np.ndarray, labels: Labels) -> Comparison:
    """The arguments are out-of-fold logits.

    Accuracy moves in whole images of the rarest classes, too coarsely to choose by. The choice goes by the Brier score.
    """
    rows = labels.fair
    if not len(rows):
        return Comparison(np.nan, np.nan, np.nan, prefers_pool=False)
    truth, groups = labels.classes[rows], labels.groups[rows]
    right, errors = [], []
    for logits in (labels_only[rows], with_pool[rows]):
        shares = calibrated(logits, 1.0)
        shares[np.arange(len(rows)), truth] -= 1
        errors.append(np.square(shares).sum(1))
        right.append((logits.argmax(1) == truth).astype(float))
    lead, error = _mean_and_error(errors[1] - errors[0], labels.weights(rows), groups)
    prefers_pool = lead <= DOUBT * error
    if len(rows) < MIN_ROWS:
        return Comparison(np.nan, np.nan, np.nan, prefers_pool)
    weights = 1 / np.bincount(truth)[truth]
    _, error = _mean_and_error(right[1] - right[0], weights, groups)
    # As if one more image had gone each way: two models that agree on a few images are not known to be equal.
    error = np.sqrt(error**2 + 2 * (np.square(weights).sum() / weights.sum() ** 2) ** 2)
    alone, together = (float(np.average(hits, weights=weights)) for hits in right)
    margin = float(Z95 * error)
    return Comparison(alone, together, margin, together > alone if abs(together - alone) > margin else prefers_pool)


def _mean_and_error(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    residuals = weights * (values - mean) / weights.sum()
    return mean, float(np.sqrt(np.square(residuals).sum() * group_effect(residuals, groups)))

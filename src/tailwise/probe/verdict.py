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

    def verdict(self) -> str:
        kept = f"The saved model uses {'the pool' if self.prefers_pool else 'the labels alone'}"
        if self.prefers_pool and self.with_pool < self.labels_only:
            kept += ", as the labels alone were not clearly better"
        elif not self.prefers_pool and self.with_pool > self.labels_only:
            kept += ", which gave better probabilities"
        return f"{self._finding('the pool')} {kept}."

    def named_verdict(self, method: str, uses_pool: bool) -> str:
        finding = self._finding(f"the pool, with {method}," if uses_pool else method)
        advice = " Leave --method out to get the better model." if self.with_pool < self.labels_only else ""
        return f"{finding} The saved model is {method}'s, as asked.{advice}"

    def _finding(self, subject: str) -> str:
        unsure = f"The labels are too few to tell whether {subject} helped"
        if np.isnan(self.margin):
            return f"{unsure}."
        gain, subject = self.with_pool - self.labels_only, subject.replace("the pool", "The pool")
        if abs(gain) > self.margin:
            finding = f"{subject} {'helped' if gain > 0 else 'hurt'}"
        else:
            finding = f"{subject} made no real difference" if self.margin < 0.01 else unsure
        return (
            f"{finding}: cross-validated balanced accuracy is {self.with_pool:.1%} with it and {self.labels_only:.1%} "
            f"for the labels-only model, a change of {100 * gain:+.1f} ± {100 * self.margin:.1f} points."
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

"""A random sample with known chances, and estimates from its labels that assume nothing of the model.

The draw is systematic, with chances that follow the model's doubt (Madow, 1949). The intervals are those of the
difference estimator, or prediction-powered inference (Angelopoulos et al., 2023).
"""

from dataclasses import dataclass

import numpy as np

from tailwise.stats.accuracy import Z95, effective_size, wilson
from tailwise.stats.posterior import Prevalence
from tailwise.stats.prevalence import Counts, ImageSummaries
from tailwise.stats.top_classes import TopClasses

# Shares of the sample that are spread evenly over the images, in case the model is sure and wrong, and over the guessed
# classes, so that rare ones are seen. The rest follows the doubt.
BY_IMAGE, BY_CLASS = 0.15, 0.1
OTHER_ODDS = 0.02  # that an image at the outlier limit is of no known class
OTHER_SLOPE = 4.0  # of the log of those odds against the outlier score
BIAS_SPREAD, OTHER_SPREAD = 1.0, 3.0  # prior standard deviations of the bias of a class's logits
WEIGHT_POWER = 0.5  # between fitting the biases to the sample, at 0, and to the whole set, at 1
ENOUGH_HITS = 20.0  # audited images of a class from which its residuals get half the say in the estimate
AIMED_DRAW = 0.5  # a draw that follows the doubt leaves about this share of a simple random one's variance


@dataclass(frozen=True)
class Audit:
    rows: np.ndarray  # of the set that it was drawn from
    classes: np.ndarray  # the true ones; one past the last for an image of no known class
    weights: np.ndarray  # the images that each stands for: one over its chance

    @classmethod
    def merged(cls, rows: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> "Audit":
        """An image that two audits drew stands for both its weights."""
        rows, first, places = np.unique(rows, return_index=True, return_inverse=True)
        return cls(rows, classes[first], np.bincount(places, weights, len(rows)).clip(1))

    def within(self, rows: np.ndarray) -> "Audit":
        """The audited ones among the sorted `rows`, numbered by their places there."""
        inside = np.isin(self.rows, rows)
        return Audit(np.searchsorted(rows, self.rows[inside]), self.classes[inside], self.weights[inside])


def beliefs_about(images: ImageSummaries, counts: Counts) -> TopClasses:
    """What the model believes of each image before an audit, with one more class for images of no known one."""
    top, outlier_scores, _ = images
    odds = (OTHER_ODDS + counts.prevalence.share[-1]) * np.exp(OTHER_SLOPE * (outlier_scores.clip(max=3) - 1))
    probabilities = np.c_[top.posterior(counts.prior()), odds] / (1 + odds[:, None])
    classes = np.c_[top.classes, np.full(len(odds), top.num_classes)]
    return TopClasses(classes, probabilities.astype(np.float32), top.num_classes + 1)


def draw_audit(beliefs: TopClasses, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows in random order, so that the first ones are a sample too, and the chance that each had of being drawn."""
    random, chances = np.random.default_rng(seed), _chances(beliefs, size)
    ranked = np.take_along_axis(beliefs.classes, np.argsort(-beliefs.likelihoods, kind="stable")[:, :2], 1)
    # Like images lie together, so each kind gets very nearly its due.
    order = np.lexsort((beliefs.likelihoods.max(axis=1), ranked[:, 1], ranked[:, 0]))
    marks = random.random() + np.arange(min(size, len(chances)))
    rows = random.permutation(np.unique(order[np.searchsorted(np.cumsum(chances[order])[:-1], marks, "right")]))
    return rows, chances[rows]


def _chances(beliefs: TopClasses, size: int) -> np.ndarray:
    variances = beliefs.likelihoods.astype(float) * (1 - beliefs.likelihoods)
    # This makes the sum of the classes' standard errors least.
    doubt = np.sqrt((variances / np.sqrt(beliefs.totals(variances) + 1)[beliefs.classes]).sum(axis=1)) + 1e-9
    by_class = 1 / np.bincount(beliefs.guesses)[beliefs.guesses]
    wanted = (
        BY_IMAGE / len(doubt) + BY_CLASS * by_class / by_class.sum() + (1 - BY_IMAGE - BY_CLASS) * doubt / doubt.sum()
    )
    chances = np.ones(len(doubt))
    if size < len(doubt):  # a chance stops at one, and what it cannot use goes to the others
        ordered = np.sort(wanted)[::-1][:size]
        scales = (size - np.arange(size)) / (1 - np.cumsum(ordered) + ordered)
        chances = np.minimum(1, wanted * scales[np.argmax(ordered * scales <= 1)])
    return chances


def fit_biases(beliefs: TopClasses, audit: Audit) -> np.ndarray:
    """The shift of each class's logit with which the beliefs best explain the audit."""
    seen, weights = beliefs.take(audit.rows), audit.weights**WEIGHT_POWER
    weights = weights / weights.mean()
    found = np.bincount(audit.classes, weights, beliefs.num_classes)
    precisions = np.append(np.full(beliefs.num_classes - 1, BIAS_SPREAD), OTHER_SPREAD) ** -2
    biases = np.zeros(beliefs.num_classes)
    for _ in range(40):  # Newton's steps, class by class; halved, as the classes move together
        chances = seen.posterior(np.exp(biases))
        slope = found - seen.totals(weights[:, None] * chances) - precisions * biases
        biases += np.clip(0.5 * slope / (seen.totals(weights[:, None] * chances * (1 - chances)) + precisions), -1, 1)
        biases = biases.clip(-10, 10)
    return biases


def audited_counts(
    beliefs: TopClasses, biases: np.ndarray, audit: Audit, usual_weight: float, worth: np.ndarray | None = None
) -> Counts:
    """`biases` and the mean `usual_weight` are those of the whole audit, of which this may be a part.

    `worth` is what each image counts for, if not 1.
    """
    beliefs = beliefs._replace(likelihoods=beliefs.posterior(np.exp(biases)))
    worth = np.ones(len(beliefs.classes)) if worth is None else worth
    size, classes, seen = float(worth.sum()), beliefs.num_classes, beliefs.take(audit.rows)
    rest = beliefs.take(unseen_rows := np.setdiff1d(np.arange(len(worth)), audit.rows))
    rest_worth = worth[unseen_rows, None]

    def residuals(factors: np.ndarray, power: int) -> tuple[np.ndarray, np.ndarray]:
        """Sums over the audit of what each class was missed by, and overcounted by."""
        factors = factors * worth[audit.rows] ** power
        missed = np.bincount(audit.classes, factors * (1 - seen.likelihood_of(audit.classes)) ** power, classes)
        return missed, seen.totals(
            factors[:, None] * (seen.likelihoods * (seen.classes != audit.classes[:, None])) ** power
        )

    hits, certain = (np.bincount(audit.classes, weights, classes) for weights in (None, worth[audit.rows]))
    modelled = certain + rest.totals(rest_worth * rest.likelihoods)
    unbiased = modelled + np.subtract(*residuals(audit.weights - 1, 1))
    # The sample's own variance is often far too low in a rare class, and the model's is wrong where the model is.
    sampled = np.add(*residuals(audit.weights * (audit.weights - 1), 2))
    expected = AIMED_DRAW * (usual_weight - 1) * rest.totals(rest_worth**2 * rest.likelihoods * (1 - rest.likelihoods))
    variance = np.maximum(sampled, expected)
    unseen = (
        usual_weight * (usual_weight - 1) * np.square(worth).mean()
    )  # of one sure mistake, which any sample may have missed
    low = np.maximum(unbiased - Z95 * np.sqrt(variance + unseen * modelled / size), certain)
    high = np.minimum(unbiased + Z95 * np.sqrt(variance + unseen / classes), certain + rest_worth.sum())
    estimate = np.maximum(modelled + (unbiased - modelled) * hits / (hits + ENOUGH_HITS), certain)
    estimate[-1] *= certain[-1] > 0
    return Counts(Prevalence.around(estimate / max(estimate.sum(), 1e-9), low / size, high / size), size)


def audited_interval(hits: np.ndarray, weights: np.ndarray) -> list[float]:
    """Of a weighted share, at Kish's effective sample size."""
    return [float(end) for end in wilson(np.average(hits, weights=weights), effective_size(weights))]


def labels_to_halve(labeled: int, population: int) -> int:
    """How many more labels halve an interval: three times as many, or fewer as the set runs out."""
    return round(4 * labeled * population / (population + 3 * labeled)) - labeled

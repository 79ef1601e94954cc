"""Calibrating the candidate that was kept, and working out all that a fit states about it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tailwise.learners.base import Candidate, Data
from tailwise.learners.headroom import Headroom
from tailwise.learners.reading import labels_of
from tailwise.predictors.base import Predictor
from tailwise.stats.accuracy import Accuracy, measure_accuracy, suspect_labels
from tailwise.stats.active_sampling import choose_rows, explain_choice
from tailwise.stats.calibration import calibrate, fit_temperature, temperature_for
from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.prevalence import Counts, ImageSummaries, SetCounter
from tailwise.stats.splits import Labels
from tailwise.stats.strata import fixed_sample
from tailwise.stats.top_classes import TopClasses

SUGGESTIONS = 18  # that the report shows
NEW_IMAGES = 1000  # of the pool, that are enough to show what the model makes of images that it has no labels for


@dataclass(frozen=True)
class PoolAssessment:
    """Of a random sample of the pool."""

    counts: Counts
    posteriors: TopClasses
    suggestions: dict[int, str]  # the reason for each row of the data set's pool

    @property
    def tally(self) -> np.ndarray:
        return np.bincount(self.posteriors.guesses, minlength=self.posteriors.num_classes)


@dataclass(frozen=True)
class Assessment:
    predictor: Predictor  # calibrated
    features: Data
    errors: HeldOut  # what the calibration and the counts rest on
    tested: HeldOut  # what the accuracy rests on
    accuracy: Accuracy | None
    suspects: list[HeldOut]  # among the labeled images, and among the validation images
    pool: PoolAssessment | None


def assess(candidate: Candidate) -> Assessment:
    assert candidate.predictor is not None
    features, head = candidate.features(), candidate.head
    added_pool, added_val = candidate.added_logits or (0, 0)
    validation, pool_logits = HeldOut.none(features.labels), head.logits(features.pool) + added_pool
    if len(features.val):
        labels = labels_of(features.images, val=True)
        validation = HeldOut(head.logits(features.val) + added_val, labels, np.arange(len(labels)), "validation")
    sample = fixed_sample(len(features.pool), NEW_IMAGES)
    temperature, errors = calibrate(
        candidate.held_out, validation, pool_logits[sample], likely_temperature=candidate.likely_temperature
    )
    tested, pool, posteriors = validation if len(validation.iid()) else candidate.held_out, None, None
    if tested.borrowed:
        temperature = min(temperature, _warmest(candidate.headroom, tested, features.labels, pool_logits[sample]))
    new = features.pool[sample if candidate.encoder_saw_labels else sample[:0]]
    detector = OutlierDetector.fit(features.labeled, features.labels, features.val, new, candidate.foreign_share)
    if len(features.pool):
        counter = SetCounter(
            errors, features.labels, None if candidate.encoder_saw_labels else features.labeled, detector
        )
        pool = _pool(features, pool_logits / temperature, counter)
        posteriors = pool.posteriors if tested.source == "cross-validation" and not pool.counts.shifted else None
    accuracy = measure_accuracy(tested, features.labels, posteriors)
    if accuracy and tested.borrowed:
        accuracy = candidate.headroom.raised(accuracy)
    if accuracy and pool and pool.counts.shifted and tested.source != "validation":  # unlike images may all go wrong
        accuracy = replace(accuracy, low=accuracy.low * (1 - pool.counts.prevalence.high[-1]))
    return Assessment(
        predictor=replace(candidate.predictor, temperature=temperature, calibrated_on=errors.basis, detector=detector),
        features=features,
        errors=errors,
        tested=tested,
        accuracy=accuracy,
        suspects=[suspect_labels(each.cooled(fit_temperature(each))) for each in (candidate.held_out, validation)],
        pool=pool,
    )


def _warmest(headroom: Headroom, trials: HeldOut, labels: Labels, pool_logits: np.ndarray) -> float:
    """The temperature at which the model is as sure as it is both stated and vouched to be."""
    if not headroom.vouched or not (accuracy := measure_accuracy(trials, labels)):
        return math.inf
    return temperature_for(pool_logits, min(headroom.vouched, headroom.raised(accuracy).balanced))


def _pool(features: Data, logits: np.ndarray, counter: SetCounter) -> PoolAssessment:
    labels, dataset, rows, detector = features.labels, features.images, np.arange(len(logits)), counter.detector
    scores = detector.scores(features.pool)
    images = ImageSummaries.of(features.pool, logits, scores)
    counts = counter(images)
    fresh = rows[~np.array(dataset.pool.active, bool)[features.pool_rows]]
    picks = choose_rows(
        features.labeled,
        labels,
        features.pool,
        logits,
        scores,
        rows=fresh,
        prior=counts.prior(),
        copy_distance=detector.near_copy,
        n=SUGGESTIONS,
    )
    reasons = [explain_choice(dataset.classes, labels.counts, logits[row], scores[row] > 1)[1] for row in picks]
    return PoolAssessment(
        counts=counts.with_known(np.zeros(labels.num_classes)).as_sample_of(len(dataset.pool)),
        posteriors=images.top._replace(likelihoods=images.top.posterior(counts.prior())),
        suggestions=dict(zip(features.pool_rows[picks].tolist(), reasons, strict=True)),
    )

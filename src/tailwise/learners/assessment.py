"""Calibrating the candidate that was kept, and working out all that a fit states about it."""

from dataclasses import dataclass, replace

import numpy as np

from tailwise.learners.base import Candidate, Data
from tailwise.learners.reading import labels_of
from tailwise.predictors.base import Predictor
from tailwise.stats.accuracy import Accuracy, measure_accuracy, suspect_labels
from tailwise.stats.active_sampling import choose_rows, explain_choice
from tailwise.stats.calibration import calibrate, fit_temperature
from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.prevalence import Counts, SetCounter

SUGGESTIONS = 18  # that the report shows
NEW_IMAGES = 1000  # of the pool, that are enough to show what the model makes of images that it has no labels for


@dataclass(frozen=True)
class PoolAssessment:
    """Of a random sample of the pool."""

    counts: Counts
    tally: np.ndarray
    outliers: int
    suggestions: dict[int, str]  # the reason for each row of the data set's pool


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
    validation = HeldOut.none(features.labels)
    if len(features.val):
        labels = labels_of(features.images, val=True)
        validation = HeldOut(head.logits(features.val), labels, np.arange(len(labels)), "validation")
    inliers = np.arange(len(features.pool)) if candidate.inliers is None else candidate.inliers
    new = features.pool[np.random.default_rng(0).permutation(inliers)[: NEW_IMAGES * candidate.encoder_saw_labels]]
    temperature, errors = calibrate(candidate.held_out, validation, head.logits(new))
    detector = OutlierDetector.fit(features.labeled, features.labels, features.val, new)
    tested = validation if len(validation) else candidate.held_out
    return Assessment(
        predictor=replace(candidate.predictor, temperature=temperature, calibrated_on=errors.basis, detector=detector),
        features=features,
        errors=errors,
        tested=tested,
        accuracy=measure_accuracy(tested),
        suspects=[suspect_labels(each.cooled(fit_temperature(each))) for each in (candidate.held_out, validation)],
        pool=_pool(features, head.logits(features.pool) / temperature, errors, detector)
        if len(features.pool)
        else None,
    )


def _pool(features: Data, logits: np.ndarray, errors: HeldOut, detector: OutlierDetector) -> PoolAssessment:
    labels, dataset, rows = features.labels, features.images, np.arange(len(logits))
    scores = detector.scores(features.pool)
    counts = SetCounter(errors, labels, detector, logits, scores, np.full(len(rows), -1), rows).whole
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
    tally = np.bincount(logits.argmax(axis=1), minlength=labels.num_classes)
    suggestions = dict(zip(features.pool_rows[picks].tolist(), reasons, strict=True))
    return PoolAssessment(counts, tally, int((scores > 1).sum()), suggestions)

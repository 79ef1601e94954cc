"""Noticing that training has ruined the model. It rests on the training labels and the pool, never on test labels."""

from dataclasses import replace

import numpy as np

from tailwise.core.errors import TrainingError
from tailwise.data.labels import some
from tailwise.learners.base import Candidate, Data
from tailwise.stats.comparison import MIN_ROWS, compare
from tailwise.stats.held_out import HeldOut

# These mark a ruin, and not a weak model: a sound one is far from each, as it has learned its labels nearly by heart.
NEAR_CHANCE = 0.2  # of the way from chance to perfect
NEAR_CHANCE_TIMES = 3  # among many classes, a low score may still be far from chance
LOST_RECALL = 0.1  # of the images that a class should get
FEW_RIGHT = 1 / 3  # of its own labels, where rare classes that it knows by heart hold the mean recall up
FAR_UNDER = 0.75  # of the labels-only model's lead over chance


def require_finite(candidate: Candidate, features: Data) -> None:
    """The loop watches the loss, which does not show a fault in the weight average or the batch-norm statistics."""
    parts = (candidate.head.logits(features.items), *(candidate.added_logits or ()))
    if not all(np.isfinite(part).all() for part in parts):
        raise TrainingError(
            f"Training with {candidate.method} has collapsed: the model's outputs are not finite, so it is not saved. "
            "Start a new run with a lower train.rate, or with engine.precision=float32."
        )


def describe_collapse(saved: Candidate, labels_only: Candidate | None) -> str:
    """What to tell the user, or nothing if the model is sound. It asks for the candidates' features several times."""
    features = saved.features()
    # Only one of a blend's two models can be read off its features.
    own = None if saved.added_logits else saved.head.logits(features.labeled)
    sign = "" if own is None else sign_on_own_labels(own.argmax(1), features)
    if labels_only is not None and not sign:
        sign = _beside_labels_only(saved, own, labels_only.held_out) or _on_the_pool(saved, labels_only)
    return sign and (
        f"This model has collapsed, or has not learned: {sign}. Do not rely on its predictions, or on the figures "
        "stated for it. Fit again with more steps, a lower train.rate, or another method or recipe than this run's."
    )


def sign_on_own_labels(guesses: np.ndarray, features: Data) -> str:
    """A clause that says what is amiss, or nothing."""
    labels = features.labels
    recalls, chance = labels.take(guesses == labels.classes).counts / labels.counts, 1 / labels.num_classes
    lost = recalls < LOST_RECALL
    if max(lost.mean(), labels.counts[lost].sum() / len(labels)) >= 1 / 2:
        names = some([features.images.classes[index] for index in np.flatnonzero(lost)])
        return (
            f"even on the images that it trained on, it all but never gets {lost.sum()} of the {len(lost)} classes "
            f"right ({names})"
        )
    if recalls.mean() < min(chance + NEAR_CHANCE * (1 - chance), NEAR_CHANCE_TIMES * chance):
        return (
            f"its balanced accuracy on the images that it trained on is {recalls.mean():.0%}, where guessing gives "
            f"{chance:.0%}"
        )
    if (accuracy := np.mean(guesses == labels.classes)) < min(FEW_RIGHT, recalls.mean() / 2):
        return f"it gives the common classes up for the rare ones, and gets only {accuracy:.0%} of its own labels right"
    return ""


def _beside_labels_only(saved: Candidate, own: np.ndarray | None, baseline: HeldOut) -> str:
    """The saved model itself comes first, as it may have collapsed after the length of its trial run."""
    rivals = {"held-out labels": saved.held_out}
    if own is not None:
        rivals = {"labels that it trained on": replace(baseline, logits=own[baseline.rows])} | rivals
    for what, rival in rivals.items():
        _, ours, theirs = np.intersect1d(rival.rows, baseline.rows, return_indices=True)
        found = compare(baseline.take(theirs), rival.take(ours))
        if found.with_pool < min(_far_under(found.labels_only, baseline), found.labels_only - found.margin):
            return (
                f"its balanced accuracy on {what} is {found.with_pool:.0%}, where a model of the labels alone gets "
                f"{found.labels_only:.0%} without having seen them"
            )
    return ""


def _on_the_pool(saved: Candidate, labels_only: Candidate) -> str:
    """A network may know its labels by heart and fail on all else."""
    tested = labels_only.held_out.iid()
    if labels_only.encoder_saw_labels or len(tested) < MIN_ROWS:  # a trial's features would take another pass
        return ""
    if labels_only.inliers is None:  # no pool image is known to be of the task, and on others sound models differ
        return ""
    ours, theirs = saved.features(), labels_only.features()
    inliers = labels_only.inlier_places(theirs)
    _, our_rows, their_rows = np.intersect1d(ours.pool_rows, theirs.pool_rows[inliers], return_indices=True)
    if len(our_rows) < MIN_ROWS:
        return ""
    logits = saved.head.logits(ours.pool) + (saved.added_logits[0] if saved.added_logits else 0)
    guesses, expected = logits[our_rows].argmax(1), labels_only.head.logits(theirs.pool[inliers[their_rows]]).argmax(1)
    tally, expected_tally = (np.bincount(each, minlength=tested.labels.num_classes) for each in (guesses, expected))
    lost, agreement = tally < LOST_RECALL * expected_tally, float(np.mean(guesses == expected))
    accuracy = float(np.average(tested.correct, weights=1 / tested.labels.counts[tested.labels.classes]))
    # It can be right only where the two agree, or where the labels-only model is wrong.
    if lost.mean() < 1 / 2 or agreement + (1 - accuracy) >= _far_under(accuracy, tested):
        return ""
    return (
        f"in the pool it all but never predicts {lost.sum()} of the {len(lost)} classes, and on {1 - agreement:.0%} of "
        f"the images it disagrees with a model of the labels alone, whose balanced accuracy is {accuracy:.0%}"
    )


def _far_under(accuracy: float, held_out: HeldOut) -> float:
    chance = 1 / held_out.labels.num_classes
    return chance + FAR_UNDER * (accuracy - chance)

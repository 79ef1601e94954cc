"""How often the classifier is right, where it goes wrong, and which labels look wrong, from held-out predictions."""

from dataclasses import dataclass

import numpy as np

from tailwise.stats.calibration import softmax
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import FOLDS, Labels
from tailwise.stats.top_classes import TopClasses

Z95 = 1.959964
# A class's error falls as a power of its groups of labels and of the training steps: this, times the mean recall.
LEARNING_POWER = 0.25
STEEPEST_POWER = 0.5  # for the interval's top: some networks are still learning fast when their trial ends
ROUGHNESS = 0.06  # times the root of the error: how far the corrections may be off themselves
POOL_SAY, POOL_IMAGES = 0.4, 5.0  # the most weight of the recall that the pool implies, and the images that earn half


@dataclass(frozen=True)
class Accuracy:
    balanced: float  # mean recall over the tested classes
    low: float
    high: float
    tested: np.ndarray  # images per class
    right: np.ndarray


def wilson(rate: np.ndarray | float, trials: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval, which stays honest at five right out of five."""
    pull = Z95**2 / np.asarray(trials)
    centre = rate + pull / 2
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return np.clip((centre - reach) / (1 + pull), 0, 1), np.clip((centre + reach) / (1 + pull), 0, 1)


def effective_size(weights: np.ndarray) -> float:
    """Kish's: how many rows of equal weight these are worth."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def design_effect(residuals: np.ndarray, groups: np.ndarray) -> float:
    """How many images it takes to be worth one independent image, when those of a group go wrong together."""
    alone = float(np.square(residuals).sum())
    grouped = groups >= 0
    together = np.square(np.bincount(groups[grouped], residuals[grouped])).sum() + np.square(residuals[~grouped]).sum()
    return max(1.0, float(together) / alone) if alone else 1.0


def measure_accuracy(held_out: HeldOut, trained: Labels, pool: TopClasses | None = None) -> Accuracy | None:
    """The saved model's, which learned from all of `trained`. `pool` has its posteriors for images like the labels."""
    held_out = held_out.iid()
    if not len(held_out):
        return None
    labels, correct = held_out.labels, held_out.correct
    tested, right = labels.counts, labels.take(correct).counts
    recall = right / np.maximum(tested, 1)
    weights = 1 / tested[labels.classes]
    # A rare class's image counts for more in a mean of recalls, so the sample is worth fewer images than it holds.
    size = effective_size(weights) / design_effect(weights * (correct - recall[labels.classes]), labels.groups)
    if held_out.source != "validation":  # a fold takes a fifth of a class, and half of one with two groups
        trained_share = 1 - 1 / trained.group_counts.clip(2, FOLDS)
        recall = 1 - (1 - recall) * (held_out.effort * trained_share) ** (LEARNING_POWER * recall[tested > 0].mean())
    if pool is not None:  # a few labels measure a class roughly, and the model's calibrated confidence is a second look
        members = pool.totals(pool.likelihoods)
        implied = np.bincount(pool.guesses, pool.likelihoods[:, 0], pool.num_classes) / members.clip(1e-9)
        recall += POOL_SAY * members / (members + POOL_IMAGES) * (implied - recall)
    balanced = float(recall[tested > 0].mean())
    low, high = wilson(balanced, size)
    rough = 0 if held_out.source == "validation" else _roughness(labels, right, balanced)
    low, high = balanced - np.hypot(balanced - low, rough), balanced + np.hypot(high - balanced, rough)
    high = 1 - (1 - high) * held_out.effort**STEEPEST_POWER
    return Accuracy(balanced, float(max(low, 0)), float(min(high, 1)), tested, right)


def _roughness(labels: Labels, right: np.ndarray, balanced: float) -> float:
    """How far the saved model may be from the held-out ones, as much depends on which few groups taught each class."""
    tested = labels.counts > 0
    groups = labels.group_counts[tested]
    recall = (groups * right[tested] / labels.counts[tested] + balanced) / (groups + 1)
    luck = Z95 * np.sqrt((recall * (1 - recall) / groups).sum()) / tested.sum()
    return float(np.hypot(luck, ROUGHNESS * np.sqrt(1 - balanced)))


def main_confusions(held_out: HeldOut, limit: int) -> list[tuple[int, int, np.ndarray]]:
    """(true class, guessed class, rows) for the mistakes that cost the most balanced accuracy."""
    held_out = held_out.iid()
    labels = held_out.labels
    cells = labels.classes * labels.num_classes + held_out.logits.argmax(axis=1)
    wrong, counts = np.unique(cells[~held_out.correct], return_counts=True)
    # The 5 keeps one slip in a class of two images from outranking a steady confusion.
    cost = counts / (labels.counts[wrong // labels.num_classes] + 5)
    worst = wrong[np.argsort(-cost, kind="stable")[:limit]].tolist()
    return [(*divmod(cell, labels.num_classes), held_out.rows[cells == cell]) for cell in worst]


def suspect_labels(held_out: HeldOut) -> HeldOut:
    """The rows whose calibrated predictions all but rule out their label and favour one other class, worst first."""
    labels, probabilities = held_out.labels, softmax(held_out.logits)
    own, best = probabilities[np.arange(len(labels)), labels.classes], probabilities.max(axis=1)
    # Where a class as a whole is seldom recognised, a low probability says little about one of its labels.
    usual = np.bincount(labels.classes, own)[labels.classes] / labels.counts[labels.classes]
    rows = np.flatnonzero((best > 0.6) & (own < 0.1 * usual) & (usual > 0.2))
    return held_out.take(rows[np.argsort(own[rows] / (best * usual)[rows], kind="stable")])

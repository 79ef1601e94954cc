"""How much a head should rest on each third of a transformer's features: class token, whole frame and centre.

On crops of one subject the centre is worth 5 to 30 points, and on textures the frame a few. On everyday photos both are
mostly noise. As they come, both vary a sixth as much as the class token, which therefore rules every distance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from tailwise.learners.probe.discriminant import fit_discriminant
from tailwise.learners.probe.heads import SHRINKAGE
from tailwise.learners.probe.whitening import Whitening
from tailwise.stats.calibration import fit_temperature, softmax
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Split
from tailwise.stats.strata import stratified_sample

# For a bit of everything, which stands where nothing can be held out; then for photos, crops and textures.
FACTORS = ((1, 4.5, 4.5), (1, 1, 1), (1, 1, 13), (1, 10, 2))
MOST_LABELS, MOST_CLASSES = 1500, 150  # that are enough to choose by
FLOOR = 0.01  # under a label's probability, so that a few hopeless ones do not choose
NEARLY = 0.9  # of the class token's recall. Crops and scans reach 0.9 to 2, and everyday photos 0.6 to 0.8


class Tested(NamedTuple):
    loss: float
    recall: float


def choose_emphasis(features: np.ndarray, split: Split) -> np.ndarray:
    """A factor for each feature."""
    choices = np.repeat(np.array(FACTORS, np.float32), features.shape[1] // 3, axis=1)
    features, split = _sample(features, split)
    if not split.testable.any():
        return choices[0]
    return min(choices, key=lambda factors: _cross_validate(features * factors, split).loss)


def middle_suffices(features: np.ndarray, split: Split) -> bool:
    """Whether the frame or the centre alone tells the classes apart about as well as the class token."""
    token, *middle = (_cross_validate(third, split).recall for third in np.split(features, 3, axis=1))
    return max(middle) >= NEARLY * token


def _sample(features: np.ndarray, split: Split) -> tuple[np.ndarray, Split]:
    classes = split.labels.classes
    rows = np.flatnonzero(classes < MOST_CLASSES)
    rows = rows[stratified_sample(classes[rows], MOST_LABELS)]
    labels = replace(split.labels.take(rows), num_classes=min(split.labels.num_classes, MOST_CLASSES))
    return features[rows], Split(labels, split.folds[rows])


def _cross_validate(features: np.ndarray, split: Split) -> Tested:
    """A discriminant alone, which is quick."""
    labels, rows = split.labels, np.flatnonzero(split.testable)
    points, targets = Whitening.fit(features, labels.num_classes)(features), torch.from_numpy(labels.one_hot())
    logits = torch.zeros_like(targets)
    for fold in split.fits[:-1]:
        training, held = split.training(fold), split.held_out(fold)
        logits[held] = points[held] @ fit_discriminant(points[training], targets[training], SHRINKAGE)
    tested = HeldOut(logits[rows].numpy(), labels.take(rows), rows, "cross-validation").as_iid()
    chances = softmax(tested.logits / fit_temperature(tested))[np.arange(len(rows)), tested.labels.classes]
    weights = tested.labels.weights()
    return Tested(-np.average(np.log(chances + FLOOR), weights=weights), np.average(tested.correct, weights=weights))

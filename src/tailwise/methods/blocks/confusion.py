"""DARP's estimate of the pool's class prior, from a classifier's confusion on held-out labeled images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tailwise.stats.priors import likeliest_prior, normalise

WORST_CONDITION = 100
FIT_ROUNDS = 100


def split_held_out(labels: Tensor, per_class: int) -> tuple[Tensor, Tensor]:
    """Rows to train on, and rows to measure on: at most half of a class. A class's only image serves as both."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    held, single = torch.zeros(len(labels), dtype=torch.bool), torch.bincount(labels)[labels] == 1
    for label in labels.unique():
        rows = order[labels[order] == label]
        held[rows[: min(per_class, len(rows) // 2)]] = True
    return (~held).nonzero()[:, 0], (held | single).nonzero()[:, 0]


def confusion(probs: Tensor, labels: Tensor) -> Tensor:
    """Column j is the mean prediction for the images of class j."""
    return probs.T @ normalise(F.one_hot(labels, probs.shape[1]).T.to(probs.dtype)).T


def invert(matrix: Tensor, predicted: Tensor) -> Tensor | None:
    """The prior that would be predicted as `predicted`, unless it is ill-determined or has a negative share."""
    if not (matrix.isfinite().all() and torch.linalg.cond(matrix) < WORST_CONDITION):
        return None
    prior = torch.linalg.solve(matrix, predicted)
    return prior if (prior >= 0).all() else None


def fit_positive(matrix: Tensor, predicted: Tensor, start: Tensor) -> Tensor:
    """The same equation by expectation-maximisation, which keeps shares positive, and near `start` where unknown."""
    return likeliest_prior(matrix.clamp_min(1e-30), predicted, 1e-12 * start, FIT_ROUNDS)

"""A linear discriminant that compares directions, so that a class of two images competes fairly with one of 500."""

import torch
from torch import Tensor

from tailwise.stats.eigen import eigh

SIGNAL = 3.0  # overstates the covariance between classes, as its plain estimate shrinks the means too far
ABSENT = -30.0  # the logit of a class with no rows


def fit_discriminant(rows: Tensor, targets: Tensor, shrinkage: float, signal: Tensor | None = None) -> Tensor:
    """A [features, classes] head. The last feature is the constant 1, and a row of `targets` sums to its weight.

    A mean of few images is too long by its own noise, which ordinary LDA takes for distance. Here every class's
    whitened mean gets the same length. `signal` is a better estimate of the covariance between classes: given it,
    each mean also loses the directions in which it is mostly noise, as in probabilistic LDA.
    """
    points, masses = rows[:, :-1], targets.sum(0)
    present = masses > 0
    means = targets.T @ points / masses.clamp_min(1e-9)[:, None]
    scatter = (points * targets.sum(1, keepdim=True)).T @ points
    within = (scatter - (means * masses[:, None]).T @ means) / masses.sum()
    floor = 1e-3 * scatter.diagonal().mean() / masses.sum() + 1e-6
    within.diagonal().add_(shrinkage * within.diagonal().mean().clamp_min(0) + floor)
    axes = torch.linalg.solve_triangular(torch.linalg.cholesky(within), torch.eye(len(within)), upper=False).T
    centre = means[present].mean(0)
    trust = torch.ones(())
    if signal is not None:
        ratios, turn = eigh(axes.T @ signal @ axes)
        evidence = SIGNAL * masses[:, None] * ratios.clamp_min(1e-4)
        axes, trust = axes @ turn, evidence / (evidence + 1)
    directions = (means - centre) @ axes * trust * present[:, None]
    weight = axes @ torch.nn.functional.normalize(directions).T
    return torch.cat([weight, torch.where(present, -centre @ weight, ABSENT)[None]])

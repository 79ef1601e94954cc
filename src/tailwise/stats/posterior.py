"""The posterior of the class prevalence, given a noisy linear measurement of it and a mixture as its prior.

The measurement is `observed = confusion @ shares + noise`. Each component is log-normal in every share. The data
weigh the components, so the estimate leans on the labels' prior only as far as the pool agrees with it. Expectation
propagation (Minka, 2001) gives each share's marginal: the other classes are summarised by a Gaussian, and the class
itself is integrated on a grid, which keeps shares at or above zero and intervals lopsided where they should be.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

ROUNDS = 6
STEP = 0.7
ABSENT = 0.01  # prior chance that a class is not there at all
OUTLIER = 0.04  # prior chance that a class ignores the shape of the rest, as in a bloom
OUTLIER_SPREAD = 2.5


@dataclass(frozen=True)
class PriorMixture:
    """Rows are components and columns are classes."""

    centres: np.ndarray
    spreads: np.ndarray  # standard deviations of the log share


@dataclass(frozen=True)
class Prevalence:
    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


def infer_prevalence(
    observed: np.ndarray, confusion: np.ndarray, noise: Callable[[np.ndarray], np.ndarray], mixture: PriorMixture
) -> Prevalence:
    """`noise` maps shares to the covariance of the measurement."""
    mean = observed + 1e-9
    site_precision = 1 / np.square(mean + 1 / len(mean))
    site_shift = site_precision * mean
    belief = np.full(len(mixture.centres), 1 / len(mixture.centres))
    for round_ in range(ROUNDS):
        if round_ % 2 == 0:
            whitened = np.linalg.solve(noise(mean), confusion)
            precision, shift = confusion.T @ whitened + 1e8, whitened.T @ observed + 1e8  # shares sum to one
        covariance = np.linalg.inv(precision + np.diag(site_precision))
        variance = np.diag(covariance)
        outer_precision = np.maximum(1 / variance - site_precision, 1e-2)
        outer_mean = (covariance @ (shift + site_shift) / variance - site_shift) / outer_precision
        edges, mass, belief = _marginals(outer_mean, outer_precision**-0.5, mixture, int(belief.argmax()))
        middles, widths = (edges[:, 1:] + edges[:, :-1]) / 2, np.diff(edges)
        mean = (mass * middles).sum(axis=1)
        variance = (mass * (np.square(middles - mean[:, None]) + np.square(widths) / 12)).sum(axis=1) + 1e-16
        target = np.maximum(1 / variance - outer_precision, 0.01 * outer_precision)
        site_shift += STEP * (mean * (target + outer_precision) - outer_mean * outer_precision - site_shift)
        site_precision += STEP * (target - site_precision)
    low, median, high = (_quantile(edges, mass, level) for level in (0.025, 0.5, 0.975))
    # Medians make the least absolute error. What they lack of a total of one goes to the least certain classes.
    slack = high - median if median.sum() < 1 else median - low
    share = np.maximum(median + (1 - median.sum()) * (slack + 1e-12) / (slack + 1e-12).sum(), 0)
    share /= share.sum()
    return Prevalence(share, np.minimum(low, share), np.maximum(high, share))


def _marginals(
    mean: np.ndarray, deviation: np.ndarray, mixture: PriorMixture, favourite: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bin edges and posterior mass for each class, and the weight of each component. The first bin is exactly zero."""
    log_medians = np.log(mixture.centres) - np.square(mixture.spreads) / 2
    steps = np.linspace(-1, 1, 25)
    grids = [
        np.zeros((len(mean), 2)),
        np.tile(np.geomspace(1e-3 / len(mean), 1, 32), (len(mean), 1)),
        np.clip(mean, 0, 1)[:, None] + 4.5 * deviation[:, None] * steps,
        np.exp(log_medians[favourite, :, None] + 3 * mixture.spreads[favourite, :, None] * steps[::2]),
    ]
    edges = np.sort(np.clip(np.concatenate(grids, axis=1), 0, 1))
    log_edges = np.log(edges + 1e-300)
    distances = np.square(((edges[:, 1:] + edges[:, :-1]) / 2 - mean[:, None]) / deviation[:, None])
    likelihood = np.exp((distances.min(axis=1, keepdims=True) - distances) / 2)
    anywhere = OUTLIER * np.diff(scipy.special.ndtr((log_edges + np.log(len(mean)) + 1) / OUTLIER_SPREAD))
    anywhere[:, 0] = ABSENT
    shaped = np.diff(scipy.special.ndtr((log_edges - log_medians[..., None]) / mixture.spreads[..., None]))
    mass = ((1 - OUTLIER - ABSENT) * shaped + anywhere) * likelihood
    fit = mass.sum(axis=2) + 1e-300
    belief = scipy.special.softmax(np.log(fit).sum(axis=1))
    return edges, np.einsum("gk,gkb->kb", belief[:, None] / fit, mass), belief


def _quantile(edges: np.ndarray, mass: np.ndarray, level: float) -> np.ndarray:
    below = np.cumsum(mass, axis=1) - mass
    return (np.diff(edges) * np.clip((level - below) / (mass + 1e-300), 0, 1)).sum(axis=1)

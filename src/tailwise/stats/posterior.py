"""From a likelihood for each class's share to an estimate and an interval.

The prior is log-normal, with a spread that is learned from all the classes, and allows for one that is absent or out of
line. Each share is integrated on a grid, which keeps it at or above zero and its interval lopsided where it should be.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from tailwise.stats.calibration import softmax

SPREADS = (0.4, 0.8, 1.3, 1.8, 2.4)  # standard deviations of the log shares, from nearly even to a thousand to one
ABSENT = 0.02  # prior chance that a class is not there at all
OUT_OF_LINE, OUT_OF_LINE_SPREAD = 0.05, 2.5  # and that it ignores the rest, as in a bloom
PLAUSIBLE = 0.26  # of the greatest likelihood: where a one-sided test at 5% rejects


@dataclass(frozen=True)
class Prevalence:
    share: np.ndarray
    low: np.ndarray  # of a 95% interval
    high: np.ndarray

    @classmethod
    def around(cls, share: np.ndarray, low: np.ndarray, high: np.ndarray) -> "Prevalence":
        return cls(share, np.clip(low, 0, share), np.clip(high, share, 1))


def infer_prevalence(
    likelihood: Callable[[np.ndarray], np.ndarray], peak: np.ndarray, width: np.ndarray, centres: list[np.ndarray]
) -> Prevalence:
    """`likelihood` takes [classes, points] shares; its `peak` and `width` place the grid. `centres` are the priors'."""
    classes = len(peak)
    everywhere = np.tile([0, 0, *np.geomspace(1e-3 / classes, 1, 48)], (classes, 1))  # the first bin is exactly zero
    nearby = peak[:, None] + 4 * width[:, None] * np.linspace(-1, 1, 33)
    edges = np.sort(np.concatenate([everywhere, nearby], axis=1).clip(0, 1))
    log_edges = np.log(edges + 1e-300)

    def log_normal(means: np.ndarray, spread: float) -> np.ndarray:
        scores = torch.from_numpy((log_edges - np.log(means)[:, None]) / spread + spread / 2)
        return np.diff(torch.special.ndtr(scores).numpy())  # SciPy's would slow the start of `predict`

    exceptions = OUT_OF_LINE * log_normal(np.full(classes, 8 / classes), OUT_OF_LINE_SPREAD)
    exceptions[:, 0] = ABSENT
    priors = np.array([log_normal(centre / centre.sum(), spread) for centre in centres for spread in SPREADS])
    fits = likelihood((edges[:, 1:] + edges[:, :-1]) / 2)
    masses = ((1 - OUT_OF_LINE - ABSENT) * priors + exceptions) * fits
    evidence = masses.sum(axis=2) + 1e-300
    belief = softmax(np.log(evidence).sum(axis=1)[None])[0]
    mass = np.einsum("pc,pcb->cb", belief[:, None] / evidence, masses)
    below = np.cumsum(mass, axis=1) - mass
    low, median, high = (
        (np.diff(edges) * np.clip((level - below) / (mass + 1e-300), 0, 1)).sum(axis=1) for level in (0.025, 0.5, 0.975)
    )
    # Medians make the least absolute error. What they lack of a total of one goes to the least certain classes.
    slack = 1e-12 + (high - median if median.sum() < 1 else median - low)
    share = np.maximum(median + (1 - median.sum()) * slack / slack.sum(), 0)
    # The prior alone must not rule out that a class is absent, or is all there is.
    plausible = fits >= PLAUSIBLE * fits.max(axis=1, keepdims=True)
    return Prevalence.around(share / share.sum(), low * ~plausible[:, 0], np.maximum(high, plausible[:, -1]))

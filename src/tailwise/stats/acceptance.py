"""Which predictions can be accepted unseen, so that a given share of them is right.

The chance that a prediction is right is a logistic function of its confidence, with an offset for each class. The
model's own beliefs are the prior, and an audit's labels the data. Each class gets a limit, and all are raised together
until nearly every draw from the posterior keeps the promise.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from tailwise.stats.audit import Audit

ASSURANCE = 0.93  # the posterior chance that the accepted predictions reach the precision
INTERCEPT_SPREAD, SLOPE_SPREAD, CLASS_SPREAD = 1.0, 0.3, 1.5  # of the priors
EDGES = np.linspace(-4, 14, 91)  # the log odds of the confidences at which a limit can lie
DRAWS = 200


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return np.log(chances.clip(1e-9) / (1 - chances).clip(1e-9)).clip(EDGES[0], EDGES[-1])


@dataclass(frozen=True)
class Reliability:
    """Draws from the posterior of the line from a confidence's log odds to those of being right."""

    intercepts: np.ndarray  # [draws, classes]
    slopes: np.ndarray  # [draws]

    @classmethod
    def fit(
        cls, guesses: np.ndarray, confidences: np.ndarray, believed: np.ndarray, classes: int, audit: Audit
    ) -> "Reliability":
        """`believed` is the chance that each guess is right, given the set's class prior."""
        odds, sizes = _log_odds(confidences), np.bincount(guesses, minlength=classes)
        offsets = np.bincount(guesses, _log_odds(believed) - odds, classes) / sizes.clip(1)
        seen, members = np.unique(guesses[audit.rows], return_inverse=True)
        spreads = np.r_[INTERCEPT_SPREAD, SLOPE_SPREAD, np.full(len(seen), CLASS_SPREAD)]
        design = np.c_[np.ones(len(members)), odds[audit.rows], members[:, None] == np.arange(len(seen))] * spreads
        start, right = (odds + offsets[guesses])[audit.rows], guesses[audit.rows] == audit.classes
        point = np.zeros(len(spreads))
        for _ in range(50):  # Newton's method, with short steps, as the start may be far off
            chances = scipy.special.expit(start + design @ point)
            curvature = np.eye(len(point)) + design.T * (chances * (1 - chances)) @ design
            step = np.linalg.solve(curvature, design.T @ (right - chances) - point)
            point += step / max(1, np.abs(step).max() / 0.3)
        random = np.random.default_rng(0)
        noise = np.linalg.solve(np.linalg.cholesky(curvature).T, random.standard_normal((len(point), DRAWS // 2))).T
        draws = (point + np.r_[noise, -noise]) * spreads
        own = CLASS_SPREAD * random.standard_normal((DRAWS, classes))
        own[:, seen] = draws[:, 2:]
        return cls(offsets + draws[:, :1] + own, (1 + draws[:, 1]).clip(0.01))

    def chance_right(self, guesses: np.ndarray, confidences: np.ndarray) -> np.ndarray:
        lines = self.intercepts[:, guesses] + self.slopes[:, None] * _log_odds(confidences)
        return scipy.special.expit(lines).mean(axis=0)

    def curves(self, index: int) -> np.ndarray:
        """For one class, each draw's chance of being right at each of the EDGES."""
        return scipy.special.expit(self.intercepts[:, index, None] + self.slopes[:, None] * EDGES)

    def limits(self, guesses: np.ndarray, confidences: np.ndarray, precision: float) -> np.ndarray:
        """The least confidence at which each class is accepted; infinite where it never is."""
        classes = self.intercepts.shape[1]
        cells = guesses * len(EDGES) + np.searchsorted(EDGES, _log_odds(confidences), "right") - 1
        sizes = np.bincount(cells, minlength=classes * len(EDGES)).reshape(classes, -1)
        levels = 1 - (1 - precision) * np.linspace(1, 0, 41)  # that each class must be expected to reach
        firsts = np.full((len(levels), classes), len(EDGES))
        accepted, right = np.zeros(len(levels)), np.zeros((DRAWS, len(levels)))
        for index in np.flatnonzero(sizes.any(axis=1)).tolist():
            above, hits = (_from_each(values) for values in (sizes[index], sizes[index] * self.curves(index)))
            firsts[:, index] = first = (hits.mean(axis=0) >= levels[:, None] * above).argmax(axis=1)
            firsts[above[first] == 0, index] = len(EDGES)
            accepted, right = accepted + above[first], right + hits[:, first]
        level = ((right >= precision * accepted).mean(axis=0) >= ASSURANCE).argmax()
        limits = np.r_[0, scipy.special.expit(EDGES[1:]), np.inf][firsts[level]]
        return limits if accepted[level] else np.full(classes, np.inf)


def _from_each(values: np.ndarray) -> np.ndarray:
    """Sums along the last axis from each place to its end, then a zero."""
    sums = np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]
    return np.concatenate([sums, np.zeros_like(sums[..., :1])], axis=-1)

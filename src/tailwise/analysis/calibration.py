"""Turning logits into probabilities that mean what they say."""

from collections.abc import Callable

import numpy as np
import scipy  # loads a subpackage on first use, which `predict` never comes to

from tailwise.analysis.accuracy import random_rows
from tailwise.analysis.evidence import Examples

LOG_TEMPERATURE_SPREAD = 0.5  # of the prior, which keeps a faultless handful of images from implying certainty
MAX_CELLS = 2_000_000  # one number needs no more logits than this


def calibrated(logits: np.ndarray, temperature: float, mix: np.ndarray | None = None) -> np.ndarray:
    """Probabilities for equal classes, or for images drawn from `mix`."""
    scaled = np.asarray(logits, np.float32) / np.float32(temperature)
    if mix is not None:
        with np.errstate(divide="ignore"):
            scaled += np.log(mix, dtype=np.float32)
    scaled -= scaled.max(axis=1, keepdims=True)
    # Denormal numbers would slow every later product; a class with no share stays at zero.
    np.exp(np.maximum(scaled, -40, out=scaled, where=np.isfinite(scaled)), out=scaled)
    return scaled / scaled.sum(axis=1, keepdims=True)


def temperature_for(held: Examples) -> float:
    """The temperature that best explains held-out labels. One number, so the predicted class never changes."""
    rows = random_rows(held)
    if not len(rows):
        return 1.0
    rows = np.random.default_rng(0).permutation(rows)[: MAX_CELLS // held.logits.shape[1]]
    logits, labels = held.logits[rows], held.labels[rows]
    weights = 1 / np.bincount(labels)[labels]
    weights *= weights.sum() / np.square(weights).sum()

    def loss(log_temperature: float) -> float:
        own = calibrated(logits, np.exp(log_temperature))[np.arange(len(labels)), labels]
        # The floor keeps a few wrong labels from softening every prediction.
        return float(
            -weights @ np.log(own + 0.002 / logits.shape[1]) + (log_temperature / LOG_TEMPERATURE_SPREAD) ** 2 / 2
        )

    return _best_temperature(loss)


def matching_temperature(logits: np.ndarray, reference: np.ndarray, temperature: float) -> float:
    """The temperature that makes `logits` as confident as `reference` is at `temperature`, class for class."""
    if not len(logits):
        return temperature
    guesses = reference.argmax(axis=1)
    tally = np.bincount(logits.argmax(axis=1), minlength=logits.shape[1])
    weights = (tally[guesses] + 0.1) / np.bincount(guesses)[guesses]
    target = np.average(calibrated(reference, temperature).max(axis=1), weights=weights)
    return _best_temperature(lambda log: abs(calibrated(logits, np.exp(log)).max(axis=1).mean(dtype=float) - target))


def _best_temperature(loss: Callable[[float], float]) -> float:
    best = scipy.optimize.minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.005})
    return float(np.exp(best.x))

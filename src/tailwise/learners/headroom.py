"""How much better than its trials the finished network seems to be. It has seen every label, so none can test it."""

from dataclasses import dataclass, replace

import numpy as np

from tailwise.stats.accuracy import Accuracy
from tailwise.stats.calibration import softmax


@dataclass(frozen=True)
class Headroom:
    """The first two are means over the classes that the network guesses, on pool images that it never trained on."""

    confidence: float = 0.0
    agreement: float = 0.0  # with the frozen head
    unlearned: float = 0.0  # a trial's balanced error on the labels that it trained on

    @classmethod
    def of(cls, logits: np.ndarray, frozen_logits: np.ndarray, smoothing: float, unlearned: float) -> "Headroom":
        if not len(logits):
            return cls()
        guesses = logits.argmax(axis=1)
        weights = 1 / np.bincount(guesses)[guesses]
        smoothed = np.average(softmax(logits).max(axis=1), weights=weights)
        confidence = min(float(smoothed - smoothing / logits.shape[1]) / (1 - smoothing), 1.0)
        return cls(confidence, float(np.average(guesses == frozen_logits.argmax(axis=1), weights=weights)), unlearned)

    @property
    def vouched(self) -> float:
        """The accuracy that both models stand for. Alone, a network that has taught itself is too sure."""
        return min(self.confidence, self.agreement)

    def raised(self, trials: Accuracy) -> Accuracy:
        """Two models may agree on a shortcut, so only the errors that were plainly due to short training are mended."""
        balanced = float(np.clip(self.vouched, trials.balanced, trials.balanced + self.unlearned))
        return replace(trials, balanced=balanced, high=max(trials.high, self.confidence))

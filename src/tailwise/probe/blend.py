"""Letting held-out rows decide how heads are mixed, how sure they are, and how far they lean towards rare classes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from tailwise.probe.folds import Labels

MAX_CELLS = 2_000_000  # a few coefficients need no more logits than this
# Prior standard deviations: of the common factor's log, of each head's own factor's log, and of the strength.
SPREADS = (1.0, 0.15, 0.1)


@dataclass(frozen=True)
class Blend:
    """A weighted sum of heads, less `strength` times the log of the labeled mix."""

    weights: Tensor
    strength: float
    log_mix: Tensor

    @classmethod
    def fit(cls, logits: Tensor, labels: Labels, usual: tuple[float, ...]) -> "Blend":
        """From [heads, rows, classes] out-of-fold logits. With few rows the weights stay near `usual`."""
        log_mix = torch.tensor(np.log(labels.counts) - np.log(labels.counts).mean(), dtype=torch.float32)
        rows = np.random.default_rng(0).permutation(labels.fair)[: MAX_CELLS // len(log_mix)]
        if not len(rows):
            return cls(torch.tensor(usual), 0.0, log_mix)
        terms = torch.cat([logits[:, rows], -log_mix.expand(1, len(rows), -1)])
        targets, weights = labels.targets(rows), torch.tensor(labels.weights(rows), dtype=torch.float32)
        say = weights @ targets
        offset = torch.where(say > 0, say, say[say > 0].min()).log()  # the weighted rows are not quite balanced
        spreads = np.array([SPREADS[0], *[SPREADS[1]] * len(usual), SPREADS[2]])

        def coefficients(point: np.ndarray) -> np.ndarray:
            common, *own, strength = point * spreads
            return np.append(np.exp(np.clip(common + np.array(own), -8, 8)) * usual, strength)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            factors = coefficients(point)
            shares = (torch.tensordot(torch.tensor(factors, dtype=torch.float32), terms, 1) + offset).softmax(1)
            own = (shares * targets).sum(1)
            floored = own + 0.002 / len(log_mix)  # a few wrong labels must not soften everything
            errors = (shares.clamp_(min=1e-12) - targets) * (weights * own.clamp_(min=1e-12) / floored)[:, None]
            slopes = torch.tensordot(terms, errors, 2).numpy()
            by_head = slopes[:-1] * factors[:-1]
            gradient = np.array([by_head.sum(), *by_head, slopes[-1]]) * spreads + point
            return float(-weights @ floored.log()) + point @ point / 2, gradient

        found = minimize(loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
        *factors, strength = coefficients(found.x)
        return cls(torch.tensor(factors, dtype=torch.float32), float(strength), log_mix)

    def logits(self, stacked: Tensor) -> Tensor:
        return torch.tensordot(self.weights, stacked, 1) - self.strength * self.log_mix

    def head(self, stacked: Tensor) -> Tensor:
        head = torch.tensordot(self.weights, stacked, 1)
        head[-1] -= self.strength * self.log_mix
        return head

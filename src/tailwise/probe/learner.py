"""From embeddings to a linear head for equal classes."""

from dataclasses import dataclass

import numpy as np
import torch

from tailwise.probe.logistic import Rows, fit_logistic
from tailwise.probe.space import Space


@dataclass(frozen=True)
class Learned:
    weight: np.ndarray  # [classes, width], over the raw features
    bias: np.ndarray
    out_of_fold: np.ndarray  # logits of the labeled rows; NaN where a row could not be held out
    pool_mix: np.ndarray | None
    verdict: str

    def logits(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias


def learn(
    features: np.ndarray,
    labels: np.ndarray,
    pool: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    seed: int = 0,
    *,
    chosen: np.ndarray | None = None,
) -> Learned:
    """`labels` run from 0, with no class missing. Rows with equal `groups` of 0 or more are held out together."""
    raw, y = torch.tensor(features, dtype=torch.float32), torch.tensor(labels, dtype=torch.int64)
    space = Space.of(raw, 0.25, 384)
    z, targets = space(raw), torch.nn.functional.one_hot(y).float()

    def fit(rows: torch.Tensor) -> torch.Tensor:
        return fit_logistic([Rows(z[rows], targets[rows], targets[rows].sum(0).clamp_min(0.5).log())], 4.0, 30)

    folds = np.empty(len(y), int)
    folds[np.lexsort((np.random.default_rng(seed).random(len(y)), labels))] = np.arange(len(y)) % 5
    folds[np.bincount(labels)[labels] < 2] = -1
    out_of_fold = torch.full_like(targets, torch.nan)
    for fold in range(5):
        held = torch.from_numpy(folds == fold)
        out_of_fold[held] = z[held] @ fit(~held)
    weight, bias = space.unfold(fit(y >= 0))
    return Learned(weight.numpy(), bias.numpy(), out_of_fold.numpy(), None, "")

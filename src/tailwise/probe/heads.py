"""A cross-validated linear head, and the one that the labels give alone."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from tailwise.core.strata import even_sample
from tailwise.probe.blend import Blend
from tailwise.probe.discriminant import fit_discriminant
from tailwise.probe.folds import WHOLE, Labels
from tailwise.probe.logistic import Rows, fit_logistic
from tailwise.probe.space import SAMPLE, Space

PENALTY = 5.0
SHRINKAGE = 0.7
USUAL_BLEND = (0.8, 0.4)  # of the discriminant and the logistic head


@dataclass(frozen=True)
class Head:
    weight: np.ndarray  # [classes, width], over the raw features
    bias: np.ndarray
    out_of_fold: np.ndarray  # logits of the labeled rows; NaN where a row cannot be tested
    blend: Blend = field(repr=False)
    parts: dict[int, Tensor] = field(repr=False)  # what was blended, for each fold and WHOLE

    def logits(self, features: np.ndarray) -> np.ndarray:
        """For equally likely classes."""
        return features @ self.weight.T + self.bias


def cross_validated(fit: Callable[[int], Tensor], features: np.ndarray, labels: Labels) -> Head:
    """`fit` maps a fold to [heads, raw features + 1, classes], trained without that fold's rows.

    A discriminant and a logistic head are blended. A single head is left as it is.
    """
    parts = {fold: fit(fold) for fold in labels.fits}
    logits = torch.full((len(parts[WHOLE]), len(features), len(labels.counts)), torch.nan)
    for fold, heads in parts.items():
        held = labels.held_out(fold)
        logits[:, held] = torch.tensor(features[held], dtype=torch.float32) @ heads[:, :-1] + heads[:, -1:]
    blend = Blend.fit(logits, labels, USUAL_BLEND) if len(logits) > 1 else Blend(torch.ones(1), 0.0, torch.zeros(()))
    head = blend.head(parts[WHOLE])
    return Head(head[:-1].T.contiguous().numpy(), head[-1].numpy(), blend.logits(logits).numpy(), blend, parts)


def labels_only(features: np.ndarray, labels: Labels) -> Head:
    space = Space.of(features[even_sample(labels.classes, SAMPLE)], len(labels.counts))
    coordinates = space(features)

    def fit(fold: int) -> Tensor:
        rows, targets = coordinates[labels.training(fold)], labels.targets(labels.training(fold))
        logistic = fit_logistic([Rows.of(rows, targets)], PENALTY, steps=20)
        return space.unfold(torch.stack([fit_discriminant(rows, targets, SHRINKAGE), logistic]))

    return cross_validated(fit, features, labels)

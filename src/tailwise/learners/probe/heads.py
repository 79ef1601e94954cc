"""A cross-validated linear head, and the one that the labels give alone."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.learners.probe.discriminant import fit_discriminant
from tailwise.learners.probe.logistic import Sample, fit_logistic
from tailwise.learners.probe.whitening import SAMPLE, Whitening
from tailwise.stats.calibration import Calibration, fit_calibration
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import WHOLE, Split
from tailwise.stats.strata import stratified_sample

# All were chosen by balanced accuracy on DINOv2 embeddings, and sit on broad optima.
PENALTY = 5.0
SHRINKAGE = 0.7
USUAL_BLEND = (0.8, 0.4)  # of the discriminant and the logistic head
SCALE_SPREAD, TAU_SPREAD = 1.0, 0.1  # how far held-out labels may move the blend: see `fit_calibration`


@dataclass(frozen=True)
class Head:
    """A linear layer on raw features, for equally likely classes."""

    weight: np.ndarray  # [classes, width]
    bias: np.ndarray

    @classmethod
    def of(cls, layer: nn.Linear) -> "Head":
        return cls(layer.weight.detach().numpy(), layer.bias.detach().numpy())

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features, np.float32) @ self.weight.T + self.bias

    def scaled(self, factor: float) -> "Head":
        return Head(factor * self.weight, factor * self.bias)

    def before(self, factors: np.ndarray | float) -> "Head":
        """The same logits, from features that have not been multiplied by `factors`."""
        return Head(self.weight * factors, self.bias)

    def layer(self) -> nn.Linear:
        layer = nn.Linear(self.weight.shape[1], len(self.weight), device="meta")
        layer.weight, layer.bias = nn.Parameter(torch.tensor(self.weight)), nn.Parameter(torch.tensor(self.bias))
        return layer


@dataclass(frozen=True)
class Blend:
    """A discriminant and a logistic head for each fold, and how they are added up."""

    parts: dict[int, Tensor] = field(repr=False)  # [2, raw features + 1, classes]; the last row is the bias
    calibration: Calibration
    held_out: HeldOut = field(repr=False)

    @classmethod
    def fit(cls, fit_fold: Callable[[int], Tensor], features: np.ndarray, split: Split) -> "Blend":
        parts, labels = {fold: fit_fold(fold) for fold in split.fits}, split.labels
        logits = torch.zeros(len(USUAL_BLEND), len(labels), labels.num_classes)
        for fold, heads in parts.items():
            rows = split.held_out(fold)
            logits[:, rows] = torch.tensor(features[rows], dtype=torch.float32) @ heads[:, :-1] + heads[:, -1:]
        rows = np.flatnonzero(split.testable)
        logits, tested = logits[:, rows], labels.take(rows)
        calibration = fit_calibration(
            logits, tested, USUAL_BLEND, scale_spread=SCALE_SPREAD, trained_counts=labels.counts, tau_spread=TAU_SPREAD
        )
        return cls(parts, calibration, HeldOut(calibration(logits).numpy(), tested, rows, "cross-validation"))

    def head(self, fold: int = WHOLE) -> Head:
        parts = self.parts[fold]
        weight = torch.tensordot(self.calibration.weights, parts[:, :-1], 1)
        return Head(weight.T.contiguous().numpy(), self.calibration(parts[:, -1]).numpy())


def fit_labels_only(features: np.ndarray, split: Split) -> Blend:
    labels = split.labels
    whitening = Whitening.fit(features[stratified_sample(labels.classes, SAMPLE)], labels.num_classes)
    coordinates = whitening(features)

    def fit_fold(fold: int) -> Tensor:
        training = split.training(fold)
        rows, targets = coordinates[training], torch.from_numpy(labels.take(training).one_hot())
        logistic = fit_logistic([Sample.of(rows, targets)], PENALTY, steps=20)
        return whitening.to_raw(torch.stack([fit_discriminant(rows, targets, SHRINKAGE), logistic]))

    return Blend.fit(fit_fold, features, split)

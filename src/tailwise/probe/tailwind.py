"""Tailwind on frozen features: pseudo-labels that agree with a free estimate of the pool's class mix.

The mix is estimated once, from a head that never saw the pool. Refitted on its own pseudo-labels it would drift.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from tailwise.core.priors import matching_gains
from tailwise.core.strata import even_sample
from tailwise.probe.discriminant import fit_discriminant
from tailwise.probe.folds import Labels
from tailwise.probe.heads import Head, cross_validated
from tailwise.probe.logistic import Rows, fit_logistic
from tailwise.probe.mix import Mix
from tailwise.probe.space import SAMPLE, Space

ROUNDS = 2
SHRINKAGE = 0.3
POOL_WORTH = 8.0  # the labels that all of a class's pseudo-labels can add up to, in the discriminant
POOL_WEIGHT = 0.3  # of a sure pool image beside a label, in the logistic head
PENALTY = 10.0
RECENTRING = 0.5  # the share of the bias correction that is applied, as the mix is only an estimate
FEW_IMAGES = 15.0  # a class with this many pool images gets half of that
STEPS = 10


def tailwind(features: np.ndarray, labels: Labels, pool: np.ndarray, baseline: Head, mixes: Mapping[int, Mix]) -> Head:
    """`pool` is in random order, and `mixes` has an estimate of its mix for each fit."""
    sample = np.concatenate([features[even_sample(labels.classes, SAMPLE // 2)], pool[:SAMPLE]])[:SAMPLE]
    space = Space.of(sample, len(labels.counts))
    labeled, unlabeled, blend = space(features), space(pool), baseline.blend

    def fit(fold: int) -> Tensor:
        rows, targets = labeled[labels.training(fold)], labels.targets(labels.training(fold))
        mix, certainty = mixes[fold]
        everything = torch.cat([rows, unlabeled])
        discriminant, logistic = space.fold(baseline.parts[fold])
        for _ in range(ROUNDS):
            guesses = pseudo_labels(unlabeled @ blend.head(torch.stack([discriminant, logistic])), mix)
            signal = _between_classes(everything, torch.cat([targets, guesses * certainty]))
            sure = guesses.clamp_(min=1e-5).pow_(3).mul_(certainty)
            worth = sure * (POOL_WORTH / (sure.sum(0) + POOL_WORTH))
            discriminant = fit_discriminant(everything, torch.cat([targets, worth]), SHRINKAGE, signal)
        sharpness = 1.5 * blend.weights[0]
        discriminant[-1] += _bias_correction(unlabeled @ discriminant * sharpness, mix) / sharpness
        sets = [Rows.of(rows, targets), Rows.of(unlabeled, POOL_WEIGHT * sure)]
        return space.unfold(torch.stack([discriminant, fit_logistic(sets, PENALTY, STEPS, start=logistic)]))

    return cross_validated(fit, features, labels)


def pseudo_labels(logits: Tensor, mix: Tensor) -> Tensor:
    """Probabilities from logits for equal classes, rescaled class by class until they average to `mix`."""
    shares = _shares(logits)
    shares *= matching_gains(shares, mix)
    return shares.div_(shares.sum(1, keepdim=True)).clamp_(min=1e-12)


def _bias_correction(logits: Tensor, mix: Tensor) -> Tensor:
    """A head that is right for equal classes would reproduce the mix when given it as its prior."""
    wanted = (matching_gains(_shares(logits), mix) / mix).log()
    support = mix * len(logits) / (mix * len(logits) + FEW_IMAGES)
    return RECENTRING * support * (wanted - wanted @ support / support.sum())


def _shares(logits: Tensor) -> Tensor:
    return logits.softmax(1).clamp_(min=1e-12)


def _between_classes(rows: Tensor, targets: Tensor) -> Tensor:
    means = targets.T @ rows[:, :-1] / targets.sum(0)[:, None]
    means -= means.mean(0)
    return means.T @ means / len(means)

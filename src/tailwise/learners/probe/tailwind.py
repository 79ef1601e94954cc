"""Tailwind on frozen features: pseudo-labels that agree with a free estimate of the pool's class prior.

The prior is estimated once, from a head that never saw the pool. Refitted on its own pseudo-labels it would drift.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tailwise.learners.probe.discriminant import fit_discriminant
from tailwise.learners.probe.heads import Blend
from tailwise.learners.probe.logistic import Sample, fit_logistic
from tailwise.learners.probe.whitening import SAMPLE, Whitening
from tailwise.methods.tailwind import TailwindConfig
from tailwise.stats.priors import alignment
from tailwise.stats.quantifier import Quantifier
from tailwise.stats.splits import Split
from tailwise.stats.strata import stratified_sample
from tailwise.stats.top_classes import TopClasses

BENEFIT_OF_DOUBT = 0.1  # of a share's upper bound, added to it: a class taken for absent could learn nothing
FEW_IMAGES = 15.0  # a class with this many pool images gets half of the bias correction
SHARPNESS = 1.5  # the discriminant alone is about as sure as the blend at this multiple of its weight
STEPS = 10  # of L-BFGS, which starts from the labels-only head


class PoolPrior(NamedTuple):
    shares: Tensor
    certainty: Tensor  # each share over its upper bound: near 0 where a class's pool images may all be false alarms


def estimate_pool_prior(baseline: Blend, split: Split, pool: np.ndarray, fold: int) -> PoolPrior:
    """From the labels-only head, corrected by its held-out errors as `count` does. The fold's rows have no say."""
    held_out = baseline.held_out.take(split.folds[baseline.held_out.rows] != fold)
    quantifier = Quantifier(held_out, split.labels.take(split.training(fold)))
    found = quantifier(TopClasses.of(baseline.head(fold).logits(pool)))
    shares = torch.tensor(found.share + BENEFIT_OF_DOUBT * found.high + 0.1 / len(pool), dtype=torch.float32)
    certainty = torch.tensor(found.share / (found.high + 1e-9), dtype=torch.float32)
    return PoolPrior(shares / shares.sum(), certainty.clamp_min(1e-3))


def fit_tailwind(
    features: np.ndarray,
    split: Split,
    pool: np.ndarray,
    baseline: Blend,
    priors: Mapping[int, PoolPrior],
    config: TailwindConfig,
) -> Blend:
    """`pool` is in random order, and `priors` has an estimate of its prior for each of the split's fits."""
    labels = split.labels
    sample = np.concatenate([features[stratified_sample(labels.classes, SAMPLE // 2)], pool[:SAMPLE]])[:SAMPLE]
    whitening = Whitening.fit(sample, labels.num_classes)
    labeled, unlabeled, calibration = whitening(features), whitening(pool), baseline.calibration

    def fit_fold(fold: int) -> Tensor:
        training = split.training(fold)
        rows, targets = labeled[training], torch.from_numpy(labels.take(training).one_hot())
        prior, certainty = priors[fold]
        everything = torch.cat([rows, unlabeled])
        discriminant, logistic = whitening.from_raw(baseline.parts[fold])
        for _ in range(config.rounds):
            guesses = pseudo_labels(calibration(unlabeled @ torch.stack([discriminant, logistic])), prior)
            signal = _between_classes(everything, torch.cat([targets, guesses * certainty]))
            sure = guesses.clamp_(min=1e-5).pow_(config.power).mul_(certainty)
            capped = sure * (config.pool_labels / (sure.sum(0) + config.pool_labels))
            discriminant = fit_discriminant(everything, torch.cat([targets, capped]), config.shrinkage, signal)
        sharpness = SHARPNESS * calibration.weights[0]
        correction = _bias_correction(unlabeled @ discriminant * sharpness, prior) / sharpness
        discriminant[-1] += config.recentring * correction
        samples = [Sample.of(rows, targets), Sample.of(unlabeled, config.pool_weight * sure)]
        logistic = fit_logistic(samples, config.penalty, STEPS, start=logistic)
        return whitening.to_raw(torch.stack([discriminant, logistic]))

    return Blend.fit(fit_fold, features, split)


def pseudo_labels(logits: Tensor, prior: Tensor) -> Tensor:
    """Probabilities that average to `prior`, from logits for equal classes."""
    return (logits + alignment(logits, prior)).softmax(1).clamp_(min=1e-12)


def _bias_correction(logits: Tensor, prior: Tensor) -> Tensor:
    """A head that is right for equal classes would reproduce the prior when it is given it."""
    wanted = alignment(logits, prior) - prior.log()
    support = prior * len(logits) / (prior * len(logits) + FEW_IMAGES)
    return support * (wanted - wanted @ support / support.sum())


def _between_classes(rows: Tensor, targets: Tensor) -> Tensor:
    means = targets.T @ rows[:, :-1] / targets.sum(0)[:, None]
    means -= means.mean(0)
    return means.T @ means / len(means)

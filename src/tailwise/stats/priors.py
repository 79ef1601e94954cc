"""Arithmetic on class distributions."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Array = TypeVar("Array", Tensor, np.ndarray)


def normalise(values: Tensor) -> Tensor:
    """Scale the last axis to sum to one. Zeros stay zeros."""
    return values / values.sum(-1, keepdim=True).clamp_min(1e-30)


def reverse_by_rank(prior: Tensor) -> Tensor:
    """Give the largest class the smallest share, and so on. Classes of equal size stay equal, whatever their order."""
    ranked, order = prior.sort(stable=True)
    mirrored = torch.empty_like(prior).scatter_(0, order, ranked.flip(0))
    tied = (prior[:, None] == prior).to(prior.dtype)
    return normalise(tied) @ mirrored


def likeliest_prior(likelihoods: Array, weights: Array, imagined: Array, rounds: int) -> Array:
    """The prior behind weighted rows of class likelihoods, by EM (Saerens et al., 2002).

    It starts from `imagined`, a count of rows for each class that are added to the real ones.
    """
    prior = imagined / imagined.sum()
    for _ in range(rounds):
        prior = (prior * ((weights / (likelihoods @ prior)) @ likelihoods) + imagined) / (
            weights.sum() + imagined.sum()
        )
    return prior


def anchored_prior(likelihoods: Tensor, counts: Tensor) -> Tensor:
    """The likeliest power of `counts`, whose powers 1, 0 and -1 are ACR's anchors, or else the likeliest prior of all.

    A weak model's errors lead the second astray, so it counts only where it explains the rows far better.
    """
    powers = (torch.linspace(-1, 1, 41)[:, None] * counts.log()).softmax(1)
    fit, best = (likelihoods @ powers.T).log().mean(0).max(0)
    free = likeliest_prior(likelihoods, torch.ones(len(likelihoods)), torch.ones(len(counts)), rounds=100)
    gain = (likelihoods @ free).log().mean() - fit  # in nats a row
    # Errors alone gain up to about 0.1, and less for a model that has few doubts.
    from_errors = (0.6 * (1 - likelihoods.amax(1).mean())).clamp(0.01, 0.1)
    return powers[best].lerp(free, ((gain / from_errors - 1) / 1.5).clamp(0, 1))


def alignment(logits: Tensor, prior: Tensor, rounds: int = 10) -> Tensor:
    """The shift of each class's logit with which the mean prediction is `prior`, by Sinkhorn's method."""
    probabilities, gains = logits.softmax(1).clamp_(min=1e-12), prior
    for _ in range(rounds):
        gains = prior * len(logits) / ((1 / (probabilities @ gains)) @ probabilities)
        gains = (gains / gains.max()).clamp_(min=1e-12)
    return gains.log()


def symmetric_kl(first: Tensor, second: Tensor) -> Tensor:
    """Half of KL(first‖second) + KL(second‖first), along the last axis."""
    first, second = first.clamp_min(1e-12), second.clamp_min(1e-12)
    return 0.5 * ((first - second) * (first.log() - second.log())).sum(-1)


def histogram(labels: Tensor, weights: Tensor, num_classes: int) -> Tensor:
    """The total weight of each class, with a fixed shape and no host read."""
    matches = labels[:, None] == torch.arange(num_classes, device=labels.device)
    return (matches * weights.float()[:, None]).sum(0)

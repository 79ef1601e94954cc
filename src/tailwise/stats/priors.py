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

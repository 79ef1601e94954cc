"""A pool's class mix, as a network can tell it that is still too weak to be taken at its word."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tailwise.stats.eigen import eigh
from tailwise.stats.priors import likeliest_prior, normalise

# The three were chosen together, on first stages of CIFAR10-LT and Fashion-MNIST.
SHIFT_VARIANCE = 0.002  # between the means of trained and of unseen images, however many labels there are
TRUSTED_ROWS = 10  # what all of a head's guesses are worth, as it makes the same errors on every row
LEAVING_COST = 4.0  # in nats, of a mix that owes nothing to the anchors


def mean_gaps(labeled: Tensor, labels: Tensor, pool: Tensor) -> Tensor:
    """Each class's mean feature less the pool's, in units of their spread. Weighted by the true mix, they cancel."""
    means = normalise(F.one_hot(labels).T.to(labeled.dtype)) @ labeled
    centred = labeled - means[labels], pool - pool.mean(0)
    variances, axes = eigh(torch.stack([rows.T @ rows / len(rows) for rows in centred]).mean(0))
    # Only half whitened, as the faint axes are mostly noise.
    return (means - pool.mean(0)) @ axes / (variances + variances.mean()).clamp_min(1e-12).sqrt()


def anchored_prior(gaps: Tensor, likelihoods: Tensor, counts: Tensor) -> Tensor:
    """The mix that best explains both the `mean_gaps` and a head's `likelihoods` for rows of the pool.

    The choice is among the powers of the labeled `counts`, of which 1, 0 and -1 are ACR's anchors, and their blends
    with the mix that the head alone finds likeliest. A weak head takes rare classes for common ones that look alike.
    The gaps correct it, as they allow for how little a few labels say about their class's mean.
    """
    powers = (torch.linspace(-1, 1, 41)[:, None] * counts.log()).softmax(1)
    free = likeliest_prior(likelihoods, torch.ones(len(likelihoods)), torch.ones(len(counts)), rounds=100)
    freedom = torch.linspace(0, 1, 5).repeat_interleave(len(powers))
    mixes = powers.repeat(5, 1).lerp(free, freedom[:, None])
    variances = (mixes**2 / counts).sum(1) + SHIFT_VARIANCE
    of_gaps = -0.5 * (mixes @ gaps).square().sum(1) / variances
    of_head = TRUSTED_ROWS * (likelihoods @ mixes.T).log().mean(0)
    return mixes[(of_gaps + of_head - LEAVING_COST * freedom).argmax()]

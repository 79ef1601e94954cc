"""Estimating the pool's class mix from held-out predictions, and holding predictions to a mix."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tailwise.core.priors import normalise

CLASS_PENALTY = 2.0  # on each class's own shift: a class needs several held-out images to earn one
SHARED_PENALTY = 0.5
ROUNDS = 60


def calibrator(logits: Tensor, labels: Tensor, log_prior: Tensor) -> Callable[[Tensor], Tensor]:
    """A map from logits to calibrated ones for equal classes, fitted on held-out rows, on the CPU.

    It has a temperature, a shift in proportion to the log prior (rare classes are memorised, and then missed), and a
    small shift for each class.
    """
    shared, shifts = torch.zeros(2, requires_grad=True), torch.zeros_like(log_prior, requires_grad=True)
    held_out_prior = (torch.bincount(labels, minlength=len(log_prior)) + 1e-3).log()

    def calibrated(logits: Tensor) -> Tensor:
        return logits * shared[0].exp() - shared[1] * log_prior + shifts

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(calibrated(logits) + held_out_prior, labels, reduction="sum")
        loss = loss + CLASS_PENALTY * shifts.square().sum() + SHARED_PENALTY * shared.square().sum()
        loss.backward()
        return loss

    optimizer = torch.optim.LBFGS([shared, shifts], max_iter=40, line_search_fn="strong_wolfe")
    optimizer.step(objective)
    return calibrated


def likeliest_mix(logits: Tensor, guess: Tensor, weight: float) -> Tensor:
    """EM (Saerens et al., 2002) on logits for equal classes, drawn towards `guess` as if by `weight` times the rows."""
    likelihoods, mix = logits.softmax(1), guess
    for _ in range(ROUNDS):
        mix = (normalise(likelihoods * mix).mean(0) + weight * guess) / (1 + weight)
    return mix


def steadied(mix: Tensor, counts: Tensor) -> Tensor:
    """Draw a noisy estimate towards the nearest power of the labeled counts, as far as its noise explains the gap.

    The powers 1, 0 and -1 are ACR's three anchors. A mix that is like no power stays nearly as it is.
    """
    noise = 0.01 + 0.5 / counts + (0.1 / (len(mix) * mix)).log1p() ** 2  # variance of each log share
    powers = (torch.linspace(-1.5, 1.5, 61)[:, None, None] * counts.log()).log_softmax(-1)
    spreads = (0.05 * 2 ** torch.arange(7.0)[:, None]) ** 2  # of true log shares around a power
    gaps, variances = mix.log() - powers, spreads + noise
    evidence = (-0.5 * (gaps**2 / variances + variances.log()).sum(-1)).flatten().softmax(0)
    return (evidence @ (powers + gaps * spreads / variances).flatten(0, 1)).softmax(0)


def aligned(logits: Tensor, mix: Tensor) -> Tensor:
    """The logits with each class shifted until the mean prediction is `mix`."""
    for _ in range(ROUNDS // 2):
        logits = logits + (mix / logits.softmax(1).mean(0).clamp_min(1e-12)).log()
    return logits


def rank_in_class(labels: Tensor, scores: Tensor) -> Tensor:
    """Each row's place among the rows of its class, from 0 for the highest score."""
    order = scores.argsort(descending=True, stable=True)
    order = order[labels[order].argsort(stable=True)]
    ranked = labels[order]
    places = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ranked, ranked)
    return torch.empty_like(places).scatter_(0, order, places)

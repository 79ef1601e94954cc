"""Estimating the pool's class mix from held-out predictions, and holding predictions to a mix."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tailwise.core.priors import likeliest_mix, matching_gains, normalise

CLASS_PENALTY = 1.0  # on each class's own shift: a class needs several held-out images to earn one
SHARED_PENALTY = 0.1
ROUNDS = 60


def estimate_mix(pool_logits: Tensor, held_out_logits: Tensor, held_out_labels: Tensor, counts: Tensor) -> Tensor:
    """The pool's class mix, from a model's logits for it and for labeled images that it never saw. All on the CPU."""
    prior = mix = normalise(counts)
    # The fewer labels a class has, the less the calibration can be trusted.
    imagined = (prior + 1 / len(prior)) / 2 * len(pool_logits) / counts.mean()
    # The second calibration leans towards the classes that the first one finds common in the pool.
    for _ in range(2):
        calibrated = _calibrator(held_out_logits, held_out_labels, prior.log(), (mix / prior).sqrt())
        mix = likeliest_mix(calibrated(pool_logits).softmax(1), torch.ones(len(pool_logits)), imagined, ROUNDS)
    return mix


def _calibrator(logits: Tensor, labels: Tensor, log_prior: Tensor, weights: Tensor) -> Callable[[Tensor], Tensor]:
    """A map from logits to calibrated ones for equal classes, fitted with a weight for each class.

    It has a temperature, a shift in proportion to the log prior (rare classes are memorised, and then missed), and a
    small shift for each class.
    """
    shared, shifts = torch.zeros(2, requires_grad=True), torch.zeros_like(log_prior, requires_grad=True)
    counts = torch.bincount(labels, minlength=len(log_prior)) + 1e-3
    weights = weights * (counts @ weights) / (counts @ weights**2)  # unequal weights are worth fewer rows

    def calibrated(logits: Tensor) -> Tensor:
        return logits * shared[0].exp() - shared[1] * log_prior + shifts

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(calibrated(logits) + (counts * weights).log(), labels, weights, reduction="sum")
        loss = loss + CLASS_PENALTY * shifts.square().sum() + SHARED_PENALTY * shared.square().sum()
        loss.backward()
        return loss

    optimizer = torch.optim.LBFGS([shared, shifts], max_iter=40, line_search_fn="strong_wolfe")
    optimizer.step(objective)
    return lambda logits: calibrated(logits).detach()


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
    return logits + matching_gains(logits.softmax(1).clamp_min(1e-20), mix, ROUNDS // 2).log()

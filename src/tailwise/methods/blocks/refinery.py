"""DARP's solver: the least change to a table of predictions that gives its classes the wanted totals."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-6
NEWTON_STEPS = 8  # fixed, so that the host never waits for an accelerator
BANDS_PER_LOG = 16  # entropies in one band differ by 6% at most
LEAST_LOG = -60.0  # smaller entries count as this, since exponentials that underflow are slow


def match_totals(probs: Tensor, totals: Tensor, delta: float, rounds: int) -> Tensor:
    """Minimise Σ KL(new row ‖ row) / entropy(row). Rows sum to 1; `rounds` decides how nearly the columns match."""
    table = _without_noise(probs, totals, delta)
    entropy = -(table + EPSILON).log_().mul_(table).sum(1, keepdim=True).clamp_max(-EPSILON)
    # A multiplier acts on a row only through its entropy. So rows of like entropy are merged, and the root search,
    # which would otherwise be most of the work, runs on a few hundred bands.
    num_bands = int(BANDS_PER_LOG * math.log(math.log(1 + len(totals)) / EPSILON)) + 1
    band = (BANDS_PER_LOG * (entropy[:, 0] / EPSILON).log()).long().clamp(0, num_bands - 1)
    log_table, empty = table.log(), table.new_zeros(num_bands, len(totals))
    for _ in range(rounds):
        torch.clamp_min(log_table, LEAST_LOG, out=table).exp_()
        mass = empty.index_add(0, band, table)
        mean_entropy = empty.index_add(0, band, table.mul_(entropy)) / mass.clamp_min(1e-35)
        nu = _multipliers(mass.log(), mean_entropy, totals.clamp_min(EPSILON).log())
        log_table = log_table.addcmul_(entropy, nu, value=-1).log_softmax(1)
    return log_table.exp_()


def _without_noise(probs: Tensor, totals: Tensor, delta: float) -> Tensor:
    """Keep each class's δ · total largest entries, scaled to that total."""
    keep = (delta * totals).long().clamp_max(len(probs))
    most = int(keep.max()) if probs.is_cpu else len(probs)  # an accelerator sorts faster than it answers
    lowest_kept = F.pad(probs.T.topk(most).values, (1, 0), value=torch.inf).gather(1, keep[:, None]).T
    table = probs * (probs >= lowest_kept)
    table = table.mul_((totals + EPSILON) / (table.sum(0) + EPSILON)).add_(EPSILON)
    return table.div_(table.sum(1, keepdim=True))


def _multipliers(log_mass: Tensor, entropy: Tensor, log_totals: Tensor) -> Tensor:
    """For every class at once, the ν with Σ mass · exp(−ν · entropy) = total.

    The logarithm of that sum is convex and falling in ν, so Newton's method converges from any start.
    """
    nu = torch.zeros_like(log_totals)
    for _ in range(NEWTON_STEPS):
        terms = log_mass.addcmul(entropy, nu, value=-1)
        shares = terms.log_softmax(0)
        excess = terms.amax(0) - shares.amax(0) - log_totals
        nu = nu.addcdiv(excess, shares.exp_().mul_(entropy).sum(0))
    return nu

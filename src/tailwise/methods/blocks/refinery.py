"""DARP's solver: the least change to a table of predictions that gives its classes the wanted totals."""

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-6
NEWTON_STEPS = 8
TOLERANCE = 1e-4  # on the logarithm of a class's total


def match_totals(probs: Tensor, totals: Tensor, delta: float, rounds: int) -> Tensor:
    """Minimise Σ KL(new row ‖ row) / entropy(row). Rows sum to 1; `rounds` decides how nearly the columns match."""
    start = _without_noise(probs.T.contiguous(), totals, delta)  # [classes, rows] from here on
    entropy = -(start * (start + EPSILON).log_()).sum(0).clamp_max(-EPSILON)
    log_table, log_totals = start.log_(), totals.clamp_min(EPSILON).log()[:, None]
    for _ in range(rounds):
        log_table = log_table.addcmul_(_multipliers(log_table, entropy, log_totals), entropy, value=-1)
        log_table = log_table.log_softmax(0)
    return log_table.exp_().T


def _without_noise(table: Tensor, totals: Tensor, delta: float) -> Tensor:
    """Keep each class's δ · total largest entries, scaled to that total."""
    keep = (delta * totals).long().clamp_max(table.shape[1])
    # Reading the largest count would make the host wait for an accelerator.
    most = int(keep.max()) if table.is_cpu else table.shape[1]
    lowest_kept = F.pad(table.topk(most).values, (1, 0), value=torch.inf).gather(1, keep[:, None])
    table = table * (table >= lowest_kept)
    table = table.mul_((totals[:, None] + EPSILON) / (table.sum(1, keepdim=True) + EPSILON)).add_(EPSILON)
    return table.div_(table.sum(0))


def _multipliers(log_table: Tensor, entropy: Tensor, log_totals: Tensor) -> Tensor:
    """For every class at once, the ν with Σ table · exp(−ν · entropy) = total.

    The logarithm of that sum is convex and falling in ν, so Newton's method converges from any start.
    """
    moments = torch.stack([torch.ones_like(entropy), entropy], 1)
    nu, terms = torch.zeros_like(log_totals), torch.empty_like(log_table)
    for _ in range(NEWTON_STEPS):
        peak = torch.addcmul(log_table, nu, entropy, value=-1, out=terms).amax(1, keepdim=True)
        # Far smaller terms add nothing, and their exponentials are slow.
        mass, slope = (terms.sub_(peak).clamp_min_(-50).exp_() @ moments).split(1, 1)
        excess = mass.log() + peak - log_totals
        nu = nu.addcdiv(excess * mass, slope)
        if excess.is_cpu and excess.abs().max() < TOLERANCE:
            break
    return nu

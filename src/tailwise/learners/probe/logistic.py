"""Multinomial logistic regression with soft targets and a known class prior for each set of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Logits at a time, so that they stay in the processor's cache, but rows enough for an efficient product.
CHUNK_CELLS, LEAST_ROWS = 2**20, 256


class Sample(NamedTuple):
    """Rows drawn from one class prior. The last feature is a constant 1, whose weight is the bias."""

    features: Tensor
    targets: Tensor  # [rows, classes]; a row's sum is its weight in the loss
    offset: (
        Tensor  # added to the logits: the log of the rows' prior, so that the head comes out right for equal classes
    )

    @classmethod
    def of(cls, features: Tensor, targets: Tensor) -> "Sample":
        return cls(features, targets, (targets.sum(0) + 0.01).log())


def fit_logistic(sets: Sequence[Sample], penalty: float, steps: int, start: Tensor | None = None) -> Tensor:
    """The [features, classes] head that minimises the summed cross-entropy plus penalty / 2 · ‖weights‖²."""
    width, classes = sets[0].features.shape[1], sets[0].targets.shape[1]
    masses = [rows.targets.sum(1, keepdim=True) for rows in sets]
    pulls = [rows.features.T @ rows.targets for rows in sets]
    decay = sets[0].features.new_full((width, 1), penalty)
    decay[-1] = 1e-3 * penalty
    # Features are close to uncorrelated, so a diagonal guess at the curvature saves most of L-BFGS's steps.
    spread = torch.stack([mass.T @ rows.features.square() for rows, mass in zip(sets, masses, strict=True)]).sum(0)
    totals = torch.stack(pulls).sum(0)[-1]
    scale = (0.1 * spread.T * (totals + totals.mean()) / (2 * totals.sum()) + decay).rsqrt()
    point = decay.new_zeros(width, classes) if start is None else start / scale
    chunk = max(LEAST_ROWS, CHUNK_CELLS // classes)
    optimizer = torch.optim.LBFGS([point], max_iter=steps, history_size=8, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        head = point * scale
        gradient = decay * head
        loss = (gradient * head).sum() / 2
        for rows, mass, pull in zip(sets, masses, pulls, strict=True):
            loss -= (pull * head).sum() + pull[-1] @ rows.offset
            gradient -= pull
            for features, weights in zip(rows.features.split(chunk), mass.split(chunk), strict=True):
                logits = torch.addmm(rows.offset, features, head)
                shares = logits.softmax(1)
                loss += (logits.amax(1) - shares.amax(1).log()) @ weights[:, 0]
                # The floor keeps out denormal numbers, which would slow the product tenfold.
                gradient.addmm_(features.T, shares.clamp_(min=1e-15).mul_(weights))
        point.grad = gradient * scale
        return loss

    optimizer.step(evaluate)
    return point * scale

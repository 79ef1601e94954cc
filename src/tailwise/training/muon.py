"""Muon (Jordan et al., 2024) for convolution filters that batch norm follows.

torch.optim.Muon takes matrices only, and cannot read its rate from a tensor inside a CUDA graph.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tailwise.core.devices import compute_dtype


class Muon(torch.optim.Optimizer):
    """Each filter bank keeps a fixed norm, so the rate is the share by which a step changes it."""

    def __init__(self, groups: list[dict[str, Any]], momentum: float, device: torch.device) -> None:
        super().__init__(groups, {"momentum": momentum})
        self.dtype = compute_dtype(device)
        self.update: Callable[..., None] = update_filters
        for group in self.param_groups:
            for weight in group["params"]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            banks = [(w.detach(), w.grad, self.state[w]["velocity"]) for w in group["params"] if w.grad is not None]
            self.update(banks, group["lr"], group["momentum"], self.dtype)


def update_filters(
    banks: list[tuple[Tensor, Tensor, Tensor]], rate: Tensor, momentum: float, dtype: torch.dtype
) -> None:
    for bank in banks:
        weight, gradient, velocity = (tensor.permute(0, 2, 3, 1) for tensor in bank)  # their order in memory
        velocity.mul_(momentum).add_(gradient)
        direction = _orthogonalised((gradient + momentum * velocity).flatten(1), dtype).reshape(weight.shape)
        weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(rate * direction)


def _orthogonalised(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Three Newton-Schulz steps, which bring the singular values near one."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix / (matrix.norm() + 1e-12)).to(dtype)
    x = x.T if tall else x
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x

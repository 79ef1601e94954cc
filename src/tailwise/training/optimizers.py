"""The optimizers of a run. Rates are device tensors, since a captured Python number would never change again."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from tailwise.methods.composite import Method
from tailwise.training.muon import Muon, update_filters
from tailwise.training.recipe import Recipe


class Optimizers:
    def __init__(self, encoder: nn.Module, method: Method, recipe: Recipe, device: torch.device) -> None:
        options: dict[str, Any] = {"fused": True, "capturable": device.type == "cuda"}
        self.all: list[torch.optim.Optimizer] = []
        apart: set[Tensor] = set()
        for part in method.active():
            if part.own_adam:
                rate, decay = part.own_adam
                self.all.append(torch.optim.Adam(_groups(part.parameters(), rate, decay, False), **options))
                apart.update(part.parameters())
        heads = [parameter for parameter in method.parameters() if parameter not in apart]
        muon = recipe.optimizer == "muon"
        filters = _groups((p for p in encoder.parameters() if muon and p.ndim == 4), recipe.rate, 0.0, False)
        others = [p for p in encoder.parameters() if not (muon and p.ndim == 4)]
        groups = [
            *_groups(others, recipe.rate * (recipe.bias_rate if muon else 1), recipe.weight_decay, recipe.decay_biases),
            *_groups(heads, recipe.rate * recipe.head_rate, recipe.weight_decay, recipe.decay_biases),
        ]
        self.full_rates = torch.tensor([group["lr"] for group in groups + filters], device=device)
        self.rates = self.full_rates.clone()
        for group, rate_now in zip(groups + filters, self.rates, strict=True):
            group["lr"] = rate_now
        if recipe.optimizer == "sgd":
            self.all.append(torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=True, fused=True))
        else:
            self.all.append(torch.optim.AdamW(groups, betas=(recipe.momentum, 0.999), **options))
        if filters:
            self.all.append(Muon(filters, recipe.momentum, device))
        self._allocate()

    def _allocate(self) -> None:
        """Give every parameter its state now, so that the state's tensors stay the same through all stages."""
        parameters = [p for optimizer in self.all for group in optimizer.param_groups for p in group["params"]]
        values = [parameter.detach().clone() for parameter in parameters]
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        self.step(self.rates.new_ones(()))
        for parameter, value in zip(parameters, values, strict=True):
            parameter.detach().copy_(value)
        self.reset()

    def step(self, rate_factor: Tensor) -> None:
        torch.mul(self.full_rates, rate_factor, out=self.rates)
        for optimizer in self.all:
            optimizer.step()
            optimizer.zero_grad()

    def compile_with(self, wrap: Callable[[Any], Any]) -> None:
        """The others are fused already."""
        for optimizer in self.all:
            if isinstance(optimizer, Muon):
                optimizer.update = wrap(update_filters)

    def state(self) -> list[tuple[Tensor, str, Tensor]]:
        """Each parameter, with the kind and the value of what is kept for it."""
        states = (item for optimizer in self.all for item in optimizer.state.items())
        return [(parameter, kind, value) for parameter, state in states for kind, value in state.items()]

    def reset(self) -> None:
        for *_, value in self.state():
            value.zero_()


def _groups(parameters: Iterable[nn.Parameter], rate: float, decay: float, decay_biases: bool) -> list[dict[str, Any]]:
    by_decay: dict[float, list[nn.Parameter]] = {}
    for parameter in parameters:
        if parameter.requires_grad:
            by_decay.setdefault(decay if parameter.ndim > 1 or decay_biases else 0.0, []).append(parameter)
    return [{"params": members, "lr": rate, "weight_decay": decay} for decay, members in by_decay.items()]

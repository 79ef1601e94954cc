"""Everything that training changes: the live network, its weight average and the optimizers."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from tailwise.core import devices
from tailwise.core.records import Task
from tailwise.methods.composite import Method, Parts
from tailwise.training.optimizers import Optimizers
from tailwise.training.recipe import Recipe


class MethodModel(nn.Module):
    def __init__(self, encoder: nn.Module, method: Method) -> None:
        super().__init__()
        self.encoder = encoder
        self.method = method

    def norms(self) -> list[Any]:
        norms = (module for module in self.encoder.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm))
        return [norm for norm in norms if norm.track_running_stats]

    def norm_statistics(self) -> list[Tensor]:
        return [statistic for norm in self.norms() for statistic in (norm.running_mean, norm.running_var)]


def seeded_model(make_encoder: Callable[[], Any], parts: Parts, task: Callable[[int], Task], seed: int) -> MethodModel:
    """A fresh model that depends on the seed alone, and leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        encoder = make_encoder()
        return MethodModel(encoder, Method(parts, task(encoder.width)))


class TrainState:
    def __init__(self, model: MethodModel, recipe: Recipe, device: torch.device) -> None:
        task = model.method.task
        self.live = model.to(device).train()
        self.live.encoder.to(memory_format=devices.memory_format(device))
        for norm in model.norms():
            norm.momentum = recipe.norm_weight(task.steps)
        if task.pretrained:
            model.encoder.eval()  # its statistics come from far more images than a batch holds

        # What is not averaged is shared with the live model, which costs nothing to keep up to date.
        self._own_statistics = recipe.average_buffers
        own = {id(tensor) for tensor in self._averaged(model, frozen=False)}
        shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers()) if id(tensor) not in own}
        self.average = copy.deepcopy(model, shared).eval()
        self._pairs = {
            frozen: [[tensor.detach() for tensor in self._averaged(each, frozen)] for each in (self.average, model)]
            for frozen in (False, True)
        }
        self.optimizers = Optimizers(model.encoder, model.method, recipe, device)
        self.pseudo_labels = torch.full((task.num_rows,), -1, device=device)  # the latest confident one of each row

    def _averaged(self, model: MethodModel, frozen: bool) -> list[Tensor]:
        trained = [p for p in (model.method if frozen else model).parameters() if p.requires_grad]
        return [*trained, *(model.norm_statistics() if self._own_statistics and not frozen else ())]

    def update_average(self, weight: Tensor, frozen: bool) -> None:
        average, live = self._pairs[frozen]
        change = torch._foreach_sub(live, average)
        torch._foreach_mul_(change, weight)
        torch._foreach_add_(average, change)

    @torch.no_grad()
    def reset(self, fresh: MethodModel) -> None:
        """Take a fresh model's weights, in place. The parts' buffers stay."""
        for model in (self.live, self.average):
            model.encoder.load_state_dict(fresh.encoder.state_dict())
            for parameter, value in zip(model.method.parameters(), fresh.method.parameters(), strict=True):
                parameter.copy_(value)
        self.optimizers.reset()

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor that a step may change, by name. Copying values into them restores the run."""
        names = {id(tensor): name for name, tensor in (*self.live.named_parameters(), *self.live.named_buffers())}
        trained = {name: value.detach() for name, value in self.live.named_parameters() if value.requires_grad}
        averaged = zip(self._averaged(self.live, frozen=False), self._pairs[False][0], strict=True)
        return {
            **trained,
            **dict(self.live.named_buffers()),
            **{f"average.{names[id(own)]}": average for own, average in averaged},
            **{f"optimizer.{names[id(own)]}.{kind}": value for own, kind, value in self.optimizers.state()},
            "pseudo_labels": self.pseudo_labels,
        }

    def load(self, values: Mapping[str, Tensor]) -> None:
        tensors = self.tensors()
        for name, value in values.items():
            tensors[name].copy_(value)

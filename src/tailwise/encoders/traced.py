"""A network held as data: a list of tensor operations in JSON, and its tensors. Running it executes no stored code."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from tailwise.core.errors import UserError

IMAGES = "images"  # the name of the input
# On sizes, and on the results of an operation that has several.
_ARITHMETIC = {name: getattr(operator, name) for name in ("getitem", "add", "sub", "mul", "floordiv", "mod", "neg")}
# Other private operations may trust their arguments. These are what ordinary layers come to.
_PRIVATE_LAYERS = ("_native_batch_norm_legit", "_upsample_", "_weight_norm", "_to_copy", "__and__", "__or__")
_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)


class TracedNetwork(nn.Module):
    """Normalised NCHW images -> [N, width]. Built from the `graph` that `tracing.trace` made, it awaits its tensors."""

    def __init__(self, graph: Mapping[str, Any]) -> None:
        super().__init__()
        self.graph = graph
        self.width: int = graph["width"]
        self.tensors = nn.Module()
        for name, about in graph["tensors"].items():
            tensor = torch.zeros(about["shape"], dtype=_constant(about["dtype"]))
            setattr(self.tensors, name, nn.Parameter(tensor) if about["learned"] else nn.Buffer(tensor))
        self._last_use = {name: step["result"] for step in graph["steps"] for name in step["reads"]}
        for step in graph["steps"]:
            operation_named(step["operation"])  # refused when the model is opened, and not when it is first used

    def forward(self, images: Tensor) -> Tensor:
        values = {IMAGES: images} | {name: getattr(self.tensors, name) for name in self.graph["tensors"]}
        for step in self.graph["steps"]:
            arguments = _decoded(step["arguments"], values, images.device)
            keywords = {name: _decoded(value, values, images.device) for name, value in step["keywords"].items()}
            values[step["result"]] = operation_named(step["operation"])(*arguments, **keywords)
            for name in step["reads"]:
                if self._last_use[name] == step["result"] and name != self.graph["output"]:
                    del values[name]  # or every layer's output would be in memory at once
        return values[self.graph["output"]]


def operation_named(name: str) -> Callable[..., Any]:
    """A graph comes from a file that anyone may have written, so it gets only functions from tensors to tensors."""
    if name in _ARITHMETIC:
        return _ARITHMETIC[name]
    family, _, overload = name.partition(".")
    found = getattr(getattr(torch.ops.aten, family, None), overload, None)
    if (
        not isinstance(found, torch._ops.OpOverload)
        or (family.startswith("_") and not family.startswith(_PRIVATE_LAYERS))
        or "strided" in family  # it depends on how the tensors lie in memory, which changes with the device
        or found._schema.is_mutable
        or any(argument.name == "filename" for argument in found._schema.arguments)
    ):
        raise UserError(f"The network uses {name}, which is not among the operations that a saved model may hold.")
    return found


def encoded(value: Any) -> Any:
    """An argument of an operation, as JSON."""
    if isinstance(value, list | tuple):
        return [encoded(item) for item in value]
    if isinstance(value, torch.fx.Node):
        return {"value": value.name}
    if isinstance(value, torch.device):
        return {"device": None}
    if isinstance(value, _CONSTANTS):
        return {"constant": str(value).removeprefix("torch.")}
    if isinstance(value, float):
        return {"float": repr(value)}  # JSON has no infinity
    if not isinstance(value, int | str | None):
        raise UserError(f"The network passes a {type(value).__name__} to an operation, which cannot be saved.")
    return value


def _decoded(value: Any, values: Mapping[str, Any], device: torch.device) -> Any:
    match value:
        case list():
            return [_decoded(item, values, device) for item in value]
        case {"value": name}:
            return values[name]
        case {"device": _}:
            return device
        case {"constant": name}:
            return _constant(name)
        case {"float": text}:
            return float(text)
    return value


def _constant(name: str) -> Any:
    if not isinstance(found := vars(torch).get(name), _CONSTANTS):
        raise UserError(f"The saved network names {name!r}, which is no type or layout of this PyTorch.")
    return found

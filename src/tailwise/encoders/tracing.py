"""Turning a module into the data of a `TracedNetwork`, so that a saved model does without the module's code."""

import hashlib
import json
import operator
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export.graph_signature import InputKind

from tailwise.core.errors import UserError
from tailwise.encoders.traced import IMAGES, TracedNetwork, encoded

# The graph changes nothing in place, so a copy does for a view, and works however the tensor lies in memory.
_REPLACED = {"view.default": "reshape.default", "_unsafe_view.default": "reshape.default"}
TOLERANCE = 1e-3  # of the features' length; another order of summing moves them by far less


@dataclass(frozen=True)
class Trace:
    graph: dict[str, Any]
    constants: dict[str, Tensor]  # the tensors that are neither parameters nor buffers

    def network(self, module: nn.Module) -> TracedNetwork:
        """With the weights that `module` has now. It is the one that was traced, or a copy of it."""
        network, tensors = TracedNetwork(self.graph), self.constants | named_tensors(module)
        network.tensors.load_state_dict({name: tensors[each["from"]] for name, each in self.graph["tensors"].items()})
        return network

    def fingerprint(self) -> str:
        """It changes with what the module computes, but not with its weights."""
        constants = [tensor.tolist() for tensor in self.constants.values()]
        return hashlib.sha256(json.dumps([self.graph, constants]).encode()).hexdigest()[:10]


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))


@torch.no_grad()
def trace(module: nn.Module, size: int) -> Trace:
    """Of a module in evaluation mode on the CPU, whose `forward(images)` gives features. The result is checked."""
    images = torch.randn(3, 3, size, size, generator=torch.Generator().manual_seed(0))
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about PyTorch's insides
            any_batch = ({0: torch.export.Dim.DYNAMIC},)
            program = torch.export.export(module, (images[:2],), dynamic_shapes=any_batch).run_decompositions({})
    except Exception as error:  # the tracer has many kinds, and passes on those of the module's own code
        raise UserError(
            "The network is saved as a list of its operations, and torch.export cannot make one. Its forward must "
            f"take any batch size, and not branch on a tensor's values. PyTorch says: {str(error).splitlines()[0]}"
        ) from error
    expected = module(images)
    traced = Trace(_graph(program, expected.shape[1]), dict(program.constants))
    network = traced.network(module)
    for count in (1, 3):
        if not (network(images[:count]) - expected[:count]).norm() <= TOLERANCE * expected[:count].norm():
            raise UserError(
                "In evaluation mode the network must give an image the same finite features each time, whatever "
                "else is in the batch. This one does not, so it cannot be saved."
            )
    return traced


def _graph(program: Any, width: int) -> dict[str, Any]:
    nodes = {node.name: node for node in program.graph.nodes}
    (output,) = program.graph_signature.user_outputs
    needed = {nodes[output]}
    for node in reversed(nodes.values()):  # this leaves out assertions, and layers that only training uses
        needed.update(node.all_input_nodes if node in needed else ())
    tensors = {}
    for spec in program.graph_signature.input_specs:
        node = nodes[spec.arg.name]
        if node in needed and node.name != IMAGES:
            example = node.meta["val"]
            tensors[node.name] = {
                "from": spec.target,
                "shape": list(example.shape),
                "dtype": encoded(example.dtype)["constant"],
                "learned": spec.kind == InputKind.PARAMETER and example.is_floating_point(),
            }
    steps = [
        {
            "result": node.name,
            "operation": _operation_name(node.target),
            "arguments": encoded(node.args),
            "keywords": {name: encoded(value) for name, value in node.kwargs.items()},
            "reads": [each.name for each in node.all_input_nodes],
        }
        for node in nodes.values()
        if node in needed and node.op != "placeholder"
    ]
    return {"width": width, "tensors": tensors, "steps": steps, "output": output}


def _operation_name(target: Any) -> str:
    if target in vars(operator).values():
        return target.__name__
    name = str(target).removeprefix("aten.")
    return _REPLACED.get(name, name)

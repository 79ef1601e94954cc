"""Finding loss terms that are logged but cannot change the model, and so would pass for a null result.

It follows which tensors depend on which, and reads no value: a term that is still masked or warming up is not idle.
"""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tailwise.core import ranks
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.core.records import Batch, Stage
from tailwise.methods.composite import Method
from tailwise.methods.part import Part
from tailwise.training.batch_sampler import Draw
from tailwise.training.step import TrainingStep

NEEDS_ENCODER = "The loss {!r} acts only by training the encoder, so on cached features it changes nothing."
NO_EFFECT = (
    "The loss {!r} is logged, but its gradient reaches nothing that the model's predictions depend on. "
    "Guesses carry no gradient, nor do weak views where train.weak_gradients is false."
)
# They run outside the step, where what they do with a part's weights cannot be followed.
_EAGER_HOOKS = ("plan", "enter", "refresh", "prediction_offset")


def check_losses(step: TrainingStep, draw: Draw) -> None:
    """Refuse a loss on features that have no encoder to train, and warn of any other term that trains nothing."""
    if step.stage.frozen:  # the method itself asked for that, so its other parts are meant to rest
        return
    method, stage = copy.deepcopy(step.state.average.method).train(), step.stage  # a hook may change its part
    features = _stand_in_features(step)
    live = features["live"].requires_grad_()
    encoder_trains = any(parameter.requires_grad for parameter in step.state.live.encoder.parameters())
    batch = step.batch(features, draw)
    terms, _ = method.losses(batch, stage)
    weights = [parameter for parameter in method.parameters() if parameter.requires_grad]
    reach = {name: _reached(term, [live, *weights]) for name, term in terms.items()}
    for name, reached in reach.items():
        own = reached - {live}
        if (live in reached and encoder_trains) or method.head.weight in own:
            continue
        others = [other for other in reach if reach[other] - own - (set() if encoder_trains else {live})]
        if own and _have_effect(own, others, method, batch, stage):
            continue
        if live not in reached:
            log.warning(NO_EFFECT.format(name))
        elif any(name in part.dispensable_losses for part in method.active(stage)):
            log.warning("%s The rest of the method runs without it.", NEEDS_ENCODER.format(name))
        else:
            raise UserError(f"{NEEDS_ENCODER.format(name)} Use --mode tune or --mode scratch.")


def _stand_in_features(step: TrainingStep) -> dict[str, Tensor]:
    """Of each encoder pass."""
    layout, generator = step.layout, torch.Generator().manual_seed(0)
    rows = dict.fromkeys((feed.encoder for feed in layout.feeds), 0)
    for feed, size in zip(layout.feeds, layout.sizes, strict=True):
        rows[feed.encoder] += size
    width, device = step.state.live.method.task.width, step.source.device
    return {encoder: torch.randn(count, width, generator=generator).to(device) for encoder, count in rows.items()}


def _reached(term: Tensor, inputs: list[Tensor]) -> set[Tensor]:
    if not term.requires_grad:
        return set()
    gradients = torch.autograd.grad(term, inputs, allow_unused=True, retain_graph=True)
    return {each for each, gradient in zip(inputs, gradients, strict=True) if gradient is not None}


def _have_effect(weights: set[Tensor], others: list[str], method: Method, batch: Batch, stage: Stage) -> bool:
    """Whether these weights of the parts' own feed into the final logits, or into one of the `others` terms."""
    owners = [part for part in method.active() if not weights.isdisjoint(part.parameters())]
    if any(getattr(type(part), hook) is not getattr(Part, hook) for part in owners for hook in _EAGER_HOOKS):
        return True
    observed = ranks.gather_batch(batch) if ranks.count() > 1 else batch
    with torch.no_grad(), _Dependents(weights) as dependents:
        method.observe(observed, stage)  # first, as the next step's losses may read what it stores
        terms, _ = method.losses(batch, stage)
        logits = [part.predict(batch.features.labeled) for part in method.active() if part.final_head]
    return any(each in dependents for each in (*logits, *(terms[name] for name in others)))


class _Dependents(TorchDispatchMode):
    """Collects all that is computed from some tensors, also by way of `detach`, `argmax` or a buffer."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.storages = {tensor.untyped_storage() for tensor in tensors}  # a view shares its base's

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.untyped_storage() in self.storages

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        if any(value in self for value in tree_leaves((args, kwargs))):
            written = args[0] if result is None else result  # the `_foreach` operations return nothing
            self.storages |= {value.untyped_storage() for value in tree_leaves(written) if isinstance(value, Tensor)}
        return result

"""A CUDA graph, imitated on the CPU by the rules in PyTorch's notes on CUDA semantics.

A step's operations are recorded once and then run again on the same tensors. As in a graph, no Python runs in a replay,
so a Python number, a branch or a tensor that was replaced instead of changed in place stays as it was when recorded.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tailwise.training import accelerate
from tailwise.training.batch_sampler import Draw
from tailwise.training.trainer import Trainer

WAITS_FOR_THE_DEVICE = ("_local_scalar_dense", "nonzero", "masked_select", "bincount", "lift_fresh")


class Replayed(TorchDispatchMode):
    def __init__(self, step, example):
        super().__init__()
        self.inputs, self.operations = Draw(*(tensor.clone() for tensor in example)), []
        accelerate.rehearse(step, self.inputs, 1)
        before = {name: tensor.clone() for name, tensor in step.state.tensors().items()}
        with self:
            step(self.inputs)
        step.state.load(before)  # capturing runs nothing
        step.totals.zero_()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        assert name not in WAITS_FOR_THE_DEVICE, name
        if name.startswith("index") and isinstance(args[1], list):
            assert all(index is None or index.dtype != torch.bool for index in args[1]), "indexing by a mask"
        result = function(*args, **kwargs or {})
        assert all(getattr(each, "dtype", None) != torch.float64 for each in tree_leaves(result)), "MPS has no float64"
        if function.namespace == "aten" and not function.is_view:
            self.operations.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def __call__(self, draw):
        for static, value in zip(self.inputs, draw, strict=True):
            static.copy_(value)
        for function, args, kwargs, result in self.operations:
            for kept, fresh in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)


def replay_steps(monkeypatch):
    """From now on each stage's step is replayed. Returns the list that the replays are added to."""
    prepare, made = Trainer.prepare, []

    def prepare_replay(trainer):
        prepare(trainer)
        if not isinstance(trainer._run_step, Replayed):
            trainer._run_step = Replayed(trainer.step, trainer.draws[trainer.number])
            made.append(trainer._run_step)

    monkeypatch.setattr(Trainer, "prepare", prepare_replay)
    return made

"""Several processes under torchrun. With one process every function here does nothing."""

import atexit
import importlib
import os
from datetime import timedelta

import torch
import torch.distributed as distributed
from torch import Tensor

from tailwise.core.records import Batch, Views

TIMEOUT = timedelta(minutes=30)


def join(device: torch.device) -> torch.device:
    """Join the job that torchrun started, if any, and return this process's own device."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if not distributed.is_initialized():
            # Imported later, as by any optimizer, it would keep the group in its default arguments. The group's threads
            # would then outlive the interpreter, and abort the process.
            importlib.import_module("torch.distributed.nn")
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
            atexit.register(distributed.destroy_process_group)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def highest(*values: int) -> list[int]:
    """The largest of each value over the processes, which is how they agree on a decision."""
    if count() == 1:
        return list(values)
    agreed = torch.tensor(values)
    distributed.all_reduce(agreed, distributed.ReduceOp.MAX)
    return agreed.tolist()


def barrier() -> None:
    highest(0)  # distributed.barrier would pick a GPU


def average(tensors: list[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, in one exchange."""
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
    distributed.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


def all_gather(tensor: Tensor, dim: int = 0) -> Tensor:
    if not tensor.numel():
        return tensor
    tensor = tensor.contiguous()
    pieces = [torch.empty_like(tensor) for _ in range(count())]
    distributed.all_gather(pieces, tensor)
    return torch.cat(pieces, dim)


def gather_batch(batch: Batch) -> Batch:
    """The rows of all processes, so that methods update their statistics alike with no code of their own."""
    labeled, weak, strong = batch.features
    return batch._replace(
        features=Views(all_gather(labeled), all_gather(weak), all_gather(strong, 1)),
        extra={name: all_gather(features) for name, features in batch.extra.items()},
        labels=all_gather(batch.labels),
        pool_rows=all_gather(batch.pool_rows),
        balanced_labels=all_gather(batch.balanced_labels),
        labeled_noise=all_gather(batch.labeled_noise),
        pool_noise=all_gather(batch.pool_noise),
    )

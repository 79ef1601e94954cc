"""Several processes under torchrun. With one process every function here does nothing."""

import atexit
import os
import time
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
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
            atexit.register(_leave)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def _leave() -> None:
    """A process that ends with the group's threads still running may abort."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
    time.sleep(0.5)  # they need the interpreter to release the last exchange's tensors, and cannot be joined from here


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def highest(*values: int) -> list[int]:
    """The largest of each value over the processes, which is how they agree on a decision. It also waits for all."""
    if count() == 1:
        return list(values)
    agreed = torch.tensor(values)
    distributed.all_reduce(agreed, distributed.ReduceOp.MAX)
    return agreed.tolist()


def average(tensors: list[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, in one exchange."""
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
    distributed.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


def gather(tensor: Tensor, dim: int = 0) -> Tensor:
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
        features=Views(gather(labeled), gather(weak), gather(strong, 1)),
        extra={name: gather(features) for name, features in batch.extra.items()},
        labels=gather(batch.labels),
        pool_rows=gather(batch.pool_rows),
        balanced_labels=gather(batch.balanced_labels),
        labeled_noise=gather(batch.labeled_noise),
        pool_noise=gather(batch.pool_noise),
    )

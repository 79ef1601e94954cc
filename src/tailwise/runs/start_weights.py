"""The weights that a caller's own network starts from, kept while its run is unfinished.

A script that is run again builds its network with other random weights, as does each process under torchrun.
"""

import torch
from safetensors.torch import load, save
from torch import nn

from tailwise.core import ranks
from tailwise.core.files import atomic_path
from tailwise.core.progress import log
from tailwise.core.run_files import START_WEIGHTS
from tailwise.core.stored import reading
from tailwise.encoders.tracing import named_tensors
from tailwise.runs.folder import RunFolder


@torch.no_grad()
def share_start_weights(folder: RunFolder, module: nn.Module) -> None:
    """Give `module` those that the run began with, or keep its own if the run begins now."""
    path, tensors = folder.path / START_WEIGHTS, named_tensors(module)
    if not folder.record and ranks.rank() == 0:
        with atomic_path(path) as partial:
            partial.write_bytes(save({name: tensor.clone().contiguous() for name, tensor in tensors.items()}))
    ranks.barrier()
    with reading(path, "Start a new run in another folder."):
        saved = load(path.read_bytes())
        if not all(torch.equal(tensor, saved[name]) for name, tensor in tensors.items()):
            log.warning("The run goes on from the weights that it began with, and not from those that were given now.")
        for name, tensor in tensors.items():
            tensor.copy_(saved[name])

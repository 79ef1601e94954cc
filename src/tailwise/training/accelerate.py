"""Making a step fast without changing it: compiling, and capturing a CUDA graph."""

from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from tailwise.core.progress import log
from tailwise.training.batch_sampler import Draw
from tailwise.training.step import TrainingStep

WARMUP_STEPS = 3
STEPS_IN_FLIGHT = 16


def eager(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # Each stage and run compiles the same functions again, for its own objects.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    return torch.compile(function, dynamic=False)


@cache
def can_compile(device: torch.device) -> bool:
    """Whether this machine has the C++ compiler or the Triton that torch.compile needs."""
    try:
        torch.compile(lambda x: x + 1)(torch.zeros(2, device=device))
    except Exception as error:
        log.info("Running without torch.compile, which does not work here (%s).", type(error).__name__)
        return False
    return True


def tune_process(device: torch.device) -> None:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = not torch.are_deterministic_algorithms_enabled()


def rehearse(step: TrainingStep, draw: Draw, times: int) -> None:
    """Run steps and undo them, for the sake of what first calls compile, choose and allocate."""
    before = {name: tensor.clone() for name, tensor in step.state.tensors().items()}
    for _ in range(times):
        step(draw)
    step.state.load(before)
    step.totals.zero_()


class CapturedStep:
    """The whole step, from augmentation to the weight average, replayed with one launch."""

    def __init__(self, step: TrainingStep, example: Draw) -> None:
        self.step = step  # the graph points into its tensors
        self.inputs = Draw(*(tensor.clone() for tensor in example))
        self.graph = torch.cuda.CUDAGraph()
        self.pending: deque[torch.cuda.Event] = deque()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            rehearse(step, self.inputs, WARMUP_STEPS)
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            step(self.inputs)
        torch.cuda.current_stream().wait_stream(stream)

    def __call__(self, draw: Draw) -> None:
        for static, value in zip(self.inputs, draw, strict=True):
            static.copy_(value)
        self.graph.replay()
        # Stay only a little ahead of the device, so that the clock and Ctrl-C mean what they say.
        self.pending.append(torch.cuda.Event())
        self.pending[-1].record()
        if len(self.pending) > STEPS_IN_FLIGHT:
            self.pending.popleft().synchronize()

"""The fastest way to run a pretrained encoder on a device."""

import copy
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from tailwise.core.devices import autocast, compute_dtype, inference_batch, memory_format
from tailwise.encoders.convnet import ConvNet
from tailwise.encoders.int8 import int8_available
from tailwise.encoders.int8_transformer import Int8Transformer
from tailwise.encoders.pretrained import Pretrained
from tailwise.encoders.transformer import Transformer

_MAX_LANES = 8  # more would wait for Python's lock
_ONEDNN_BATCH = 16  # on one thread, torch gives a 1 x 1 convolution to oneDNN only from this many images


class InferenceEngine:
    """uint8 [N, H, W, 3] -> float32 features on the CPU."""

    def __init__(self, encoder: Pretrained, device: torch.device) -> None:
        self.encoder, self.device = encoder.to(device).eval(), device
        wanted = device.type == "cpu" and encoder.spec.get("int8", True)
        self.int8 = wanted and int8_available() and isinstance(encoder.model, Transformer)
        self.dtype = torch.float32 if self.int8 else compute_dtype(device)
        self.name = "int8" if self.int8 else str(self.dtype).removeprefix("torch.")
        self.convnet = encoder.model if isinstance(encoder.model, ConvNet) else None
        has_lanes = device.type == "cpu" and (self.int8 or self.convnet) and torch.backends.openmp.is_available()
        self.lanes = min(torch.get_num_threads(), _MAX_LANES) if has_lanes else 1
        pieces = 1 if device.type == "cuda" else 4 * min(torch.get_num_threads(), _MAX_LANES)
        side = self.convnet.side if self.convnet else encoder.size
        self.batch_size = min(256, pieces * inference_batch(device, 3 * side**2))
        # Smaller batches take other kernels, whose rounding would reach the cache, and through it later models.
        on_one_thread = device.type == "cpu" and torch.get_num_threads() == 1 and self.batch_size >= _ONEDNN_BATCH
        self._least_batch = 1 if self.int8 else _ONEDNN_BATCH if on_one_thread or self.convnet else 2
        self.mean, self.std = (255 * torch.tensor(values, device=device) for values in (encoder.mean, encoder.std))

    @cached_property
    def _forward(self) -> Callable[[Tensor], Tensor]:
        if self.convnet:  # cast once, as its weights are large beside its images
            return copy.deepcopy(self.convnet).to(self.dtype).to(memory_format=memory_format(self.device))
        return Int8Transformer(self.encoder) if self.int8 else self.encoder

    def __call__(self, pixels: np.ndarray) -> Tensor:
        forward, lanes = self._forward, min(self.lanes, len(pixels))
        if lanes < 2:
            return self._run(forward, pixels)
        # A core for each piece beats all cores on each small operation, most of all while others decode.
        threads = torch.get_num_threads()
        try:
            with ThreadPoolExecutor(lanes, initializer=_use_threads, initargs=(max(1, threads // lanes),)) as pool:
                return torch.cat(list(pool.map(partial(self._run, forward), np.array_split(pixels, lanes))))
        finally:
            torch.set_num_threads(threads)  # the lanes changed the default for new threads

    @torch.inference_mode()
    def _run(self, forward: Callable[[Tensor], Tensor], pixels: np.ndarray) -> Tensor:
        if 0 < len(pixels) < self._least_batch:
            return self._run(forward, np.resize(pixels, (self._least_batch, *pixels.shape[1:])))[: len(pixels)]
        pixels = self.convnet.shrink(pixels) if self.convnet else pixels
        # Not as ImageEncoder rounds it: int8 would magnify the difference, and saved models would change their labels.
        images = torch.from_numpy(pixels).to(self.device).float().sub_(self.mean).div_(self.std).permute(0, 3, 1, 2)
        with autocast(self.device, self.dtype):
            return forward(images).float().cpu()

    def seconds_per_image(self) -> float:
        pixels = np.zeros((self.batch_size, self.encoder.size, self.encoder.size, 3), np.uint8)
        times: list[float] = []
        while len(times) < 2 or (len(times) < 8 and sum(times[1:]) < 0.5):  # the first call also warms up
            start = time.perf_counter()
            self(pixels)
            times.append(time.perf_counter() - start)
        return float(np.median(times[1:])) / self.batch_size


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call to torch would otherwise put the default back
    torch.set_num_threads(count)

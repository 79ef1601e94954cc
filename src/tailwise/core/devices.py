"""Choosing the device and the number format that is fastest on it."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch

from tailwise.core.errors import UserError

GPU_FLOPS = {"cuda": 8e12, "mps": 1.2e12}  # of a laptop's, guessed from data sheets
# Of one core, in floating point and in int8: with no instructions for bfloat16 or int8, with ones that take two passes
# over a 512-bit register, and with ones that take one. Measured on AMD's Zen 3, Zen 4 and Zen 5.
CORE_FLOPS, CORE_INT8_OPS = (70e9, 110e9, 150e9), (135e9, 210e9, 370e9)
FIRST_AVX512_INT8 = 0.6  # of those, on the slowly clocked Xeons of 2017 to 2020. Measured on Skylake
CORE_SCALING = 0.85  # further cores share the memory and the cooling


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = os.environ.get("TAILWISE_DEVICE") or name
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    kind, _, index = name.partition(":")
    if kind not in present or (index and not index.isdigit()):
        raise UserError(f"Unknown device {name!r}. Use auto, cpu, mps, cuda or cuda:N.")
    if not present[kind] or (kind == "cuda" and int(index or 0) >= torch.cuda.device_count()):
        raise UserError(f"This machine has no {name} device that PyTorch can use. Try --device auto.")
    return torch.device(name)


def compute_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is several times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but before torch 2.14 batch norm's gradient is wrong for it on MPS (PyTorch #175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    # No cast cache: a CUDA graph cannot hold one.
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


@contextmanager
def seeded(device: torch.device, key: tuple[int, ...]) -> Iterator[None]:
    """PyTorch's own random numbers on the device follow from `key`, and are afterwards as the caller left them."""
    seed, is_cpu = int(np.random.SeedSequence(key).generate_state(1)[0]), device.type == "cpu"
    with torch.random.fork_rng([] if is_cpu else [device], device_type=device.type):
        (torch.default_generator if is_cpu else torch.get_device_module(device)).manual_seed(seed)
        yield


def nominal_flops(device: torch.device, *, int8: bool = False, float32: bool = False) -> float:
    """Operations a second that plans assume of this kind of device. A timing would make the plan depend on the load."""
    if device.type != "cpu":
        return GPU_FLOPS[device.type]
    is_fast = torch.cpu._is_vnni_supported() if int8 else compute_dtype(device) == torch.bfloat16 and not float32
    has = torch.cpu.get_capabilities().get
    # No flag says how wide the units are, but these came with the wide ones.
    is_wide = bool(has("avx512_vp2intersect") or has("amx_tile"))
    speed = (CORE_INT8_OPS if int8 else CORE_FLOPS)[is_fast * (1 + is_wide)]
    if int8 and has("avx512_f") and not has("avx512_vbmi"):
        speed *= FIRST_AVX512_INT8
    return speed * torch.get_num_threads() ** CORE_SCALING


@torch.no_grad()
def count_flops(module: torch.nn.Module, example: torch.Tensor) -> int:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        module(example)
    return counter.get_total_flops()


def inference_batch(device: torch.device, values_per_item: int) -> int:
    """Enough items to fill a GPU, or few enough to stay in a processor's cache."""
    return max(1, (8_000_000 if device.type == "cuda" else 200_000) // values_per_item)

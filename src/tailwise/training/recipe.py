"""How a network is trained, whatever the method. The defaults are the ACR paper's."""

import math
from dataclasses import dataclass
from typing import Literal

import torch

from tailwise.core.devices import compute_dtype
from tailwise.core.records import PAPER_STEPS
from tailwise.core.settings import setting

# In a run shorter than the paper's, no average may remember more than this share of its stage, or the run would be
# judged on its first weights.
LONGEST_MEMORY = 0.05


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int = setting(PAPER_STEPS, 1)
    labeled_batch: int = setting(64, 2, 65536)
    pool_batch: int = setting(64, 2, 65536)
    strong_views: int = setting(2, 1, 8)
    labeled_view: Literal["weak", "strong"] = "weak"
    weak_gradients: bool = True  # off: the weak view has a cheaper pass of its own, and its own batch statistics
    labeled_in_pool: bool = True
    threshold: float = setting(0.95, 0, 1)

    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"  # muon: for the filters, with AdamW for the rest
    rate: float = setting(0.03, 0)
    head_rate: float = setting(1.0, 0)  # the heads' rate, as a multiple of `rate`
    bias_rate: float = setting(1.0, 0)  # the same for the encoder's biases, with muon
    momentum: float = setting(0.9, 0.01, 0.999)
    weight_decay: float = setting(5e-4, 0)
    decay_biases: bool = False  # and batch norm
    schedule: Literal["fixmatch", "cosine", "linear", "constant", "drops"] = "fixmatch"
    warmup: float = setting(0.0, 0, 1)  # share of the schedule over which the rate rises

    average_decay: float = setting(0.999, 0, 1)
    average_warmup: bool = False  # a plain mean of the first weights, until the decay forgets faster
    average_buffers: bool = False  # off: the average uses the live network's batch-norm statistics
    norm_momentum: float = setting(0.001, 0, 1)
    mirror: bool = False  # the trained model averages an image with its mirror image, unless views may not be flipped

    def rate_factor(self, progress: float) -> float:
        rising = min(1.0, progress / self.warmup) if self.warmup else 1.0
        match self.schedule:
            case "fixmatch":
                return rising * math.cos(7 * math.pi * progress / 16)
            case "cosine":
                return rising * (1 + math.cos(math.pi * progress)) / 2
            case "linear":
                return rising * (1 - progress)
            case "drops":
                return rising * 0.01 ** ((progress >= 0.8) + (progress >= 0.9))
            case "constant":
                return rising

    def average_weight(self, number: int, steps: int) -> float:
        """The live weights' share of the average, at step `number` of a stage of `steps`."""
        least = _least_weight(steps) if self.steps < PAPER_STEPS else 0
        return max(1 - self.average_decay, least, 1 / (number + 1) if self.average_warmup else 0)

    def norm_weight(self, steps: int) -> float:
        return max(self.norm_momentum, _least_weight(steps))


def _least_weight(steps: int) -> float:
    return min(1.0, 1 / (LONGEST_MEMORY * steps))


@dataclass(frozen=True, kw_only=True)
class EngineConfig:
    """How the steps are executed. None of it changes what they compute, beyond rounding."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: Literal["auto", "on", "off"] = "auto"  # auto: if the run is long enough to repay it
    graphs: bool = True  # on CUDA, replay each step as one captured graph
    checkpoint_seconds: float = setting(45.0, 0)
    log_every: int = setting(500, 1)  # at most 5% of the run

    def dtype_on(self, device: torch.device) -> torch.dtype:
        return compute_dtype(device) if self.precision == "auto" else getattr(torch, self.precision)

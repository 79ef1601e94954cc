"""The fastest way to run a pretrained encoder on a device."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tailwise.core.devices import autocast, compute_dtype
from tailwise.encoders.pretrained import Pretrained


class Engine:
    """uint8 [N, H, W, 3] -> float32 features on the CPU."""

    def __init__(self, encoder: Pretrained, device: torch.device) -> None:
        self.encoder, self.device = encoder.to(device).eval(), device
        self.dtype = compute_dtype(device)
        self.name = str(self.dtype)
        self.batch_size = 16 if device.type == "cpu" else 128
        self.mean, self.std = (255 * torch.tensor(x, device=device) for x in (encoder.mean, encoder.std))

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> Tensor:
        images = ((torch.from_numpy(pixels).to(self.device) - self.mean) / self.std).permute(0, 3, 1, 2)
        with autocast(self.device, self.dtype):
            return self.encoder(images).float().cpu()

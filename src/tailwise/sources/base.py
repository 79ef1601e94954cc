"""What the loop asks of its data."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Source(ABC):
    """Rows of labeled images, then pool images. Views are pure functions of the items and of uniform random numbers."""

    noise_width: int
    blank: Tensor  # one item that shows nothing
    flips = False  # the items are images whose views may be mirrored

    def __init__(self, items: np.ndarray[Any, Any], device: torch.device) -> None:
        self.device = device
        self.items = items
        self.resident = torch.tensor(items, device=device) if _fits(items.nbytes, device) else None

    def __len__(self) -> int:
        return len(self.items)

    def fetch(self, rows: np.ndarray[Any, Any], rows_on_device: Tensor | None = None) -> Tensor:
        if self.resident is None:
            return torch.from_numpy(self.items[rows]).to(self.device)
        return self.resident[torch.from_numpy(rows) if rows_on_device is None else rows_on_device]

    @abstractmethod
    def weak(self, items: Tensor, noise: Tensor) -> Tensor: ...

    @abstractmethod
    def strong(self, items: Tensor, noise: Tensor) -> Tensor: ...


def _fits(size: int, device: torch.device) -> bool:
    """Only CUDA has memory of its own; elsewhere a copy would double the store."""
    return device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] // 2

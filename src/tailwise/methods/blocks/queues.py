"""Memories of recent features."""

import torch
from torch import Tensor, nn


class ClassQueues(nn.Module):
    """The last `length` features of each class, in ring buffers. No push may hold more than `length` of one class."""

    def __init__(self, num_classes: int, length: int, width: int) -> None:
        super().__init__()
        self.features = nn.Buffer(torch.zeros(num_classes, length, width))
        self.pushed = nn.Buffer(torch.zeros(num_classes, dtype=torch.int64))
        self.sums = nn.Buffer(torch.zeros(num_classes, width))  # kept up to date, so a step never reads whole queues

    def push(self, features: Tensor, labels: Tensor) -> None:
        members = labels[:, None] == torch.arange(len(self.pushed), device=labels.device)
        earlier = members.cumsum(0).gather(1, labels[:, None])[:, 0] - 1  # rows of the same class in this batch
        slots = (self.pushed[labels] + earlier) % self.features.shape[1]
        self.sums.add_(members.T.to(features.dtype) @ (features - self.features[labels, slots]))
        self.features[labels, slots] = features
        self.pushed.add_(members.sum(0))

    def recount(self) -> None:
        """Shed the rounding errors that the sums have gathered."""
        self.sums.copy_(self.features.sum(1))

"""Linear classifiers over the encoder's features."""

from torch import nn

from tailwise.core.records import Task


def linear_head(task: Task) -> nn.Linear:
    head = nn.Linear(task.width, task.num_classes)
    # Pretrained features mean something from the first step, and random weights would only blur them.
    nn.init.xavier_normal_(head.weight, gain=0.0 if task.pretrained else 1.0)
    nn.init.zeros_(head.bias)
    return head

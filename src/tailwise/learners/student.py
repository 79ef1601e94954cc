"""Tailwind while the backbone adapts: a teacher's pseudo-labels are the targets for strong views of the pool."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tailwise.methods import Part, Run, Task
from tailwise.methods.blocks.self_training import SelfTraining
from tailwise.methods.composite import Parts
from tailwise.methods.la import LogitAdjustment


@dataclass(frozen=True)
class StudentConfig:
    balance: float  # a class is drawn in proportion to its size to the power 1 - balance
    targets: Tensor  # [pool rows, classes]


def student_parts(config: StudentConfig) -> Parts:
    parts: Parts = {Oversampling: config, LogitAdjustment: LogitAdjustment.Config()}
    return parts | {Student: config} if len(config.targets) else parts


class Oversampling(Part):
    name = "oversampling"

    def enter(self, run: Run) -> None:
        rows = balanced_repeats(run.labels, self.config.balance)
        run.set_labeled(rows, run.labels[rows])


class Student(SelfTraining):
    name = "student"

    def __init__(self, config: StudentConfig, task: Task) -> None:
        super().__init__(config, task)
        self.allocate(len(config.targets))
        drawn = balanced_repeats(config.targets.argmax(1), config.balance)
        self.rows = self.teach(torch.arange(task.num_labeled, task.num_rows), config.targets, drawn)

    def enter(self, run: Run) -> None:
        run.set_pool(self.rows)


def balanced_repeats(labels: Tensor, balance: float) -> Tensor:
    """Every row, those of small classes several times."""
    counts = torch.bincount(labels)
    return torch.repeat_interleave(((counts.max() / counts[labels]) ** balance).round().long())

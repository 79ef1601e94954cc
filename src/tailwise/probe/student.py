"""Tailwind while the backbone adapts: the frozen stage's pseudo-labels teach strong views of the pool.

Each batch's logits are shifted by the log of the mix that it is drawn from, so they stay those for equal classes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tailwise.methods import Batch, Guess, Part, Run, Step, Task
from tailwise.methods.blocks.losses import soft_consistency
from tailwise.methods.composite import Parts


@dataclass(frozen=True)
class Lesson:
    balance: float  # a class is drawn in proportion to its size to the power 1 - balance
    targets: Tensor | None  # [pool rows, classes]


def student_parts(lesson: Lesson) -> Parts:
    return {Labeled: lesson} if lesson.targets is None else {Labeled: lesson, Student: lesson}


class Labeled(Part):
    name = "labeled"

    def enter(self, run: Run) -> None:
        rows = _repeats(run.labels, self.config.balance)
        run.set_labeled(rows, run.labels[rows])

    def adjust(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits + batch.labeled_prior.log()


class Student(Part):
    name = "student"
    uses_pool = True
    stores_targets = True

    def __init__(self, config: Lesson, task: Task) -> None:
        super().__init__(config, task)
        assert config.targets is not None
        self.draws = _repeats(config.targets.argmax(1), config.balance)
        mix = torch.bincount(self.draws).float() @ config.targets / len(self.draws)
        self.targets = nn.Buffer(config.targets.clone())
        self.log_mix = nn.Buffer((mix + 0.01 / task.num_classes).log())

    def enter(self, run: Run) -> None:
        run.set_pool(self.task.num_labeled + self.draws)

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return Guess.of_probs(self.targets[batch.pool_rows - self.task.num_labeled])

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {"pool": soft_consistency(step.logits.strong + self.log_mix, step.guess.probs)}


def _repeats(labels: Tensor, balance: float) -> Tensor:
    """Every row, those of small classes several times."""
    counts = torch.bincount(labels)
    return torch.repeat_interleave(((counts.max() / counts[labels]) ** balance).round().long())

"""Self-training on stored targets, whichever teacher they come from."""

import torch
from torch import Tensor, nn

from tailwise.core.records import Batch, Guess, Step
from tailwise.methods.blocks.losses import soft_consistency
from tailwise.methods.part import Part

ABSENT = 0.01  # of an even share: the prior of a class that the teacher gives no image


class SelfTraining(Part):
    """Teaches strong views of the pool the targets that a subclass stores with `teach`."""

    uses_pool = True
    stores_targets = True

    def allocate(self, capacity: int) -> None:
        """Make room for this many targets. Call it last in `__init__`."""
        self.targets = nn.Buffer(torch.zeros(capacity, self.task.num_classes))
        self.slots = nn.Buffer(torch.zeros(self.task.num_rows, dtype=torch.int64))  # of each row in `targets`
        self.target_log_prior = nn.Buffer(torch.zeros(self.task.num_classes))

    def teach(self, rows: Tensor, targets: Tensor, drawn: Tensor) -> Tensor:
        """Store the targets of `rows`. `drawn` picks those to train on, with repeats; they are returned."""
        self.targets.copy_(targets)
        self.slots[rows] = torch.arange(len(rows), device=self.slots.device)
        self.target_log_prior.copy_(targets[drawn].mean(0).clamp_min(ABSENT / self.task.num_classes).log())
        return rows[drawn]

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return Guess.of_probs(self.targets[self.slots[batch.pool_rows]])

    def losses(self, step: Step) -> dict[str, Tensor]:
        # Adjusted by the targets' own prior, so that the raw logits stay those for equal classes.
        return {self.name: soft_consistency(step.logits.strong + self.target_log_prior, step.guess.probs)}

"""The base of every method. Each hook does nothing until a subclass overrides it."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from tailwise.core.records import Batch, Feed, Guess, Stage, Step, Task
from tailwise.stats.splits import Split


class Run(Protocol):
    """What the eager hooks may ask of the run."""

    stages: list[Stage]
    stage: Stage
    number: int  # steps done in the stage
    labels: Tensor  # of the original labeled rows, on the CPU
    labeled: tuple[Tensor, Tensor]  # the rows and labels that this stage trains on, on the CPU

    def split(self, folds: int) -> Split:
        """The original labeled rows in folds, with their groups kept together."""

    def features(self, rows: Tensor | range) -> Tensor:
        """The averaged encoder's features of unaugmented rows."""

    def logits(self, rows: Tensor | range) -> Tensor:
        """The averaged standard head's logits of unaugmented rows."""

    def blank_logits(self) -> Tensor:
        """The same for the blank image."""

    def set_labeled(self, rows: Tensor, labels: Tensor) -> None:
        """From `enter` only: train on these rows and labels from this stage on."""

    def set_pool(self, rows: Tensor) -> None:
        """Draw the pool batches from these rows, which may repeat, from the next step on."""


class Part(nn.Module):
    """One ingredient of a method; `fixmatch+daso+la` is three, around one standard head.

    All state must be a parameter or a buffer that is changed in place: that is what gets saved, averaged and captured.
    `adjust`, `refine`, `losses` and `observe` are compiled, so they keep shapes fixed and never read a tensor's value.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        pass

    name: ClassVar[str]  # set by `register`
    requires: ClassVar[tuple[str, ...]] = ()  # parts that are added when this one is named
    conflicts: ClassVar[dict[str, str]] = {}  # part name -> why the two make no sense together
    rank: ClassVar[int] = 0  # hooks run in order of rank, then name
    uses_pool: ClassVar[bool] = False
    stores_targets: ClassVar[bool] = False  # `refine` looks its guesses up, so the step needs no weak view for it
    removes_prior: ClassVar[bool] = False  # from the logits, by other means than `adjust`, an offset or a final head
    final_head: ClassVar[bool] = False  # `predict` uses a head of its own; a method has one such part at most
    dispensable_losses: ClassVar[tuple[str, ...]] = ()  # on features alone: the part also runs on cached ones without
    pretrained_defaults: ClassVar[dict[str, Any]] = {}  # Config values for a pretrained encoder
    fast_defaults: ClassVar[dict[str, Any]] = {}  # and for the fast recipe

    feeds: tuple[Feed, ...] = ()  # images beyond the labeled, weak and strong ones
    refresh_every = 0
    own_adam: tuple[float, float] | None = None  # rate and L2 of an optimizer for this part's parameters alone

    def __init__(self, config: Any, task: Task) -> None:
        super().__init__()
        self.config = config
        self.task = task

    def plan(self, stages: list[Stage]) -> list[Stage]:
        """Rewrite the list of stages."""
        return stages

    def enter(self, run: Run) -> None:
        """Eager, as `run.stage` begins and before it resets anything. Called for inactive parts too."""

    def adjust(self, logits: Tensor, batch: Batch) -> Tensor:
        """Shift the labeled logits before the standard cross-entropy."""
        return logits

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        """Change the pseudo-labels. It may be called several times a step, so it must change no state."""
        return guess

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Named scalar terms, which the step sums."""
        return {}

    def observe(self, step: Step) -> None:
        """Update buffers, between the backward pass and the optimizer. The step holds the rows of all processes."""

    def refresh(self, run: Run) -> None:
        """Eager, after every `refresh_every` steps of a stage."""

    def report(self) -> dict[str, Tensor]:
        """Values for the metrics log."""
        return {}

    def prediction_offset(self, run: Run) -> Tensor | float:
        """Eager: a shift of the final logits. Training never sees it."""
        return 0.0

    def predict(self, features: Tensor) -> Tensor:
        """The final logits, where `final_head` is set. Affine in the features, as it is saved as one linear layer."""
        raise NotImplementedError

"""What the loop hands to a method. Rows count the labeled images first, then the pool."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from torch import Tensor

PAPER_STEPS = 250_000


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a method may know before training starts."""

    counts: Tensor  # labeled images per class
    width: int  # of the features
    num_rows: int
    pool_rows: range  # starts at 0 where the labeled images are also in the pool
    steps: int
    labeled_batch: int
    pool_batch: int
    threshold: float
    pretrained: bool = False
    num_labeled: int = field(init=False)  # a plain number, so that a step can use it without reading a tensor

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_labeled", int(self.counts.sum()))

    @property
    def num_classes(self) -> int:
        return len(self.counts)

    @property
    def unlabeled_rows(self) -> range:
        return range(self.num_labeled, self.num_rows)

    @property
    def prior(self) -> Tensor:
        return self.counts / self.counts.sum()

    def scaled(self, steps: int) -> int:
        """A length given for a 250,000-step run, in proportion to this run."""
        return max(1, round(steps * self.steps / PAPER_STEPS))

    def capped(self, steps: int, share: float) -> int:
        """A length that stays as given unless it would be more than `share` of this run."""
        return max(1, min(steps, round(share * self.steps)))


class Feed(NamedTuple):
    """One batch of images that the step encodes.

    `rows`: the step's labeled or pool batch, a class-balanced draw of labeled images, or a draw from all images.
    `encoder`: the live one, in a single shared pass; the live one in a pass without gradients; or the weight average
    in evaluation mode. A blank view is a single empty image.
    """

    name: str
    rows: Literal["labeled", "pool", "balanced", "any"]
    view: Literal["weak", "strong", "blank"]
    encoder: Literal["live", "detached", "averaged"] = "live"


class Views(NamedTuple):
    """Features or logits of a step. The pool's are empty where no part uses the pool."""

    labeled: Tensor  # [labeled batch, ...]
    weak: Tensor  # [pool batch, ...]
    strong: Tensor  # [strong views, pool batch, ...]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Views":
        return Views(function(self.labeled), function(self.weak), function(self.strong))


class Guess(NamedTuple):
    """Pseudo-labels for the pool batch, without gradients. The confidence decides the mask."""

    log_probs: Tensor
    confidence: Tensor

    @staticmethod
    def of(logits: Tensor) -> "Guess":
        log_probs = logits.detach().log_softmax(-1)
        return Guess(log_probs, log_probs.amax(-1).exp())

    @staticmethod
    def of_probs(probs: Tensor) -> "Guess":
        return Guess.of(probs.clamp_min(1e-30).log())

    @property
    def probs(self) -> Tensor:
        return self.log_probs.exp()

    @property
    def labels(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def shifted(self, offset: Tensor) -> "Guess":
        return Guess.of(self.log_probs + offset)

    def or_confident(self, other: "Guess") -> "Guess":
        """The same labels, kept wherever either guess is confident."""
        return Guess(self.log_probs, self.confidence.maximum(other.confidence))


class Batch(NamedTuple):
    """One encoded step. Everything is on the device, with the same shapes at every step of a stage."""

    features: Views
    labels: Tensor
    pool_rows: Tensor
    extra: dict[str, Tensor]  # features of the parts' own feeds, by name
    balanced_labels: Tensor  # of the class-balanced draw, if a feed asks for one
    labeled_noise: Tensor  # [labeled batch, 4], uniform on [0, 1): a method's only source of randomness
    pool_noise: Tensor  # [pool batch, 4]
    labeled_prior: Tensor  # of this stage's labeled set, which a part may have changed
    number: Tensor  # steps done in this stage
    progress: Tensor  # the same, from 0 to 1
    extra_logits: dict[str, Tensor] = {}  # the standard head's reading of `extra`  # noqa: RUF012


class Step(NamedTuple):
    """A batch with the standard head's reading of it."""

    batch: Batch
    logits: Views
    refine: Callable[[Guess], Guess]  # every part's `refine`, in order

    @property
    def features(self) -> Views:
        return self.batch.features

    @property
    def labels(self) -> Tensor:
        return self.batch.labels

    @property
    def guess(self) -> Guess:
        """The standard head's pseudo-labels, refined."""
        return self.refine(Guess.of(self.logits.weak))


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A stretch of training with a fixed set of active parts. A method is a list of them."""

    name: str
    steps: int
    parts: tuple[str, ...]
    reset: bool = False  # start from fresh weights, average and optimizer; the parts' buffers are kept
    frozen: bool = False  # every feed goes through the averaged encoder, which stays as it is
    standard_loss: bool = True  # the standard head's cross-entropy on the labeled batch
    span: tuple[float, float] = (0.0, 1.0)  # the stretch of the learning-rate schedule that it runs through

    def without(self, part: str) -> "Stage":
        return replace(self, parts=tuple(name for name in self.parts if name != part))

"""ACR for runs far shorter than its paper's, which `acr.paced` turns on."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.core.errors import UserError
from tailwise.core.records import Batch, Guess, Stage, Step, Task
from tailwise.methods.acr import ACR
from tailwise.methods.blocks.losses import consistency
from tailwise.methods.part import Run
from tailwise.stats.anchored_prior import anchored_prior, mean_gaps
from tailwise.stats.priors import histogram, normalise
from tailwise.stats.strata import fixed_sample, stratified_sample

LABELS_ONLY = 0.4  # of the steps. Earlier pseudo-labels would lock the estimate of the mix on their own bias
FIRST_LOOK_PASSES = 6  # over the labels. After more, a rare class's labels no longer look like its other images
SAMPLE = 3000  # of the labels and of the pool, to measure on
MEMORY_POWER = 4  # a network's bias on new images grows only as it comes close to knowing its labels by heart
LENIENCY = 0.95 / 0.8  # a young network is seldom as sure as FixMatch's threshold asks
MEASUREMENTS = 10  # of how far the labels are memorised
MOMENTUM = 0.98  # of the mix of the kept pseudo-labels
GAIN = 0.05  # how far a step moves the offset of a class that gets twice its share
# Both are fractions of an equal share. They keep a rare class's noise from its offset, and its logarithm finite.
DAMPING, LEAST_SHARE = 0.3, 0.01


class PacedACR(ACR):
    """The same heads and losses, with strengths that are measured instead of fixed.

    After a start on the labels alone, each τ goes from 1 towards its setting, as far as the labels are memorised. The
    pool's mix is estimated then, once. In place of τ(t), an offset for each class holds the mean guess to that mix.
    """

    uses_pool = False  # so that the first stage goes without it; FixMatch brings it to the second

    def __init__(self, config: ACR.Config, task: Task) -> None:
        super().__init__(config, task)
        for name in ("momentum", "warmup", "refresh_every"):
            if getattr(config, name) != getattr(ACR.Config, name):
                raise UserError(f"Paced ACR has no use for acr.{name}. Leave it out, or add --set acr.paced=false.")
        self.refresh_every = max(1, task.steps // MEASUREMENTS)
        self.memorised = nn.Buffer(torch.zeros(()))
        self.gaps = nn.Buffer(torch.zeros(task.num_classes, task.width))
        self.kept_mix = nn.Buffer(self.estimate.clone())
        self.offset = nn.Buffer(torch.zeros(task.num_classes))

    def plan(self, stages: list[Stage]) -> list[Stage]:
        *earlier, main = stages
        alone = int(LABELS_ONLY * main.steps)
        first = min(FIRST_LOOK_PASSES * self.task.num_labeled // self.task.labeled_batch, alone // 4)
        start, look = replace(main, parts=(self.name,)), first / main.steps
        return [
            *earlier,
            replace(start, name="first look", steps=first, span=(0.0, look)),
            replace(start, name="labels only", steps=alone - first, span=(look, LABELS_ONLY)),
            replace(main, steps=main.steps - alone, span=(LABELS_ONLY, 1.0)),
        ]

    def enter(self, run: Run) -> None:
        if run.stage.name == "labels only" and self.config.adaptive:
            features, labels = self._labeled_sample(run)
            self.gaps.copy_(mean_gaps(features.cpu(), labels, self._pool_sample(run).cpu()))
        if run.stage.name == "main":
            self._start_on_pool(run)

    def _start_on_pool(self, run: Run) -> None:
        self._measure_memory(run)
        bias = (self._paced(self.config.target_tau) - 1) * self.log_prior
        if self.config.adaptive:
            likelihoods = (self.head(self._pool_sample(run)) - bias).softmax(1)
            self.estimate.copy_(anchored_prior(self.gaps.cpu(), likelihoods.cpu(), self.task.counts))
        self.offset.copy_(self.estimate.log() - self.log_prior - bias)
        self.kept_mix.copy_(self.estimate)

    def _labeled_sample(self, run: Run) -> tuple[Tensor, Tensor]:
        rows = torch.from_numpy(stratified_sample(run.labels.numpy(), max(SAMPLE, self.task.num_classes)))
        return run.features(rows), run.labels[rows]

    def _pool_sample(self, run: Run) -> Tensor:
        rows = self.task.num_labeled + fixed_sample(len(self.task.unlabeled_rows), SAMPLE)
        return run.features(torch.from_numpy(rows))

    def refresh(self, run: Run) -> None:
        if run.stage.name == "main" and run.number < run.stage.steps:
            self._measure_memory(run)

    def _measure_memory(self, run: Run) -> None:
        """By the balanced head's probability of the labels, as a mean over the classes."""
        (features, labels), classes = self._labeled_sample(run), self.task.num_classes
        right = self.head(features).softmax(1).cpu().gather(1, labels[:, None])[:, 0]
        by_class = histogram(labels, right, classes) / labels.bincount(minlength=classes).clamp_min(1)
        self.memorised.copy_(by_class.mean() ** MEMORY_POWER)

    def _paced(self, tau: float) -> Tensor:
        return min(tau, 1) + max(tau - 1, 0) * self.memorised

    def refine(self, guess: Guess, batch: Batch) -> Guess:
        return self._masked(guess.shifted(self.offset), guess)

    def _masked(self, guess: Guess, other: Guess) -> Guess:
        guess = guess.or_confident(other) if self.config.mask_principle else guess
        return Guess(guess.log_probs, LENIENCY * guess.confidence)

    def losses(self, step: Step) -> dict[str, Tensor]:
        config = self.config
        logits = self._balanced_logits(step)
        labeled = logits.labeled + config.balanced_softmax * self._paced(config.tau) * self.log_prior
        terms = {"balanced_labeled": F.cross_entropy(labeled, step.labels)}
        if len(step.batch.pool_rows):
            # The pseudo-labels are imbalanced too, so they get a logit adjustment of their own.
            adjustment = (self.kept_mix + LEAST_SHARE / self.task.num_classes).log()
            target = Guess.of(step.logits.weak).shifted(config.adjust_balanced_targets * self.offset)
            target = self._masked(target, Guess.of(logits.weak + adjustment))
            terms["balanced_consistency"] = consistency(logits.strong + adjustment, target, self.task.threshold)
        return terms

    def observe(self, step: Step) -> None:
        if not len(step.batch.pool_rows):
            return
        guess, classes = step.guess, self.task.num_classes
        kept = guess.confidence >= self.task.threshold
        self.kept_mix.lerp_(normalise(histogram(guess.labels, kept, classes)), (1 - MOMENTUM) * kept.any())
        # By all the guesses: a class that is seldom sure could fill a quota of kept ones only with strays.
        shortfall = self.estimate - guess.probs.mean(0)
        self.offset.add_(self.config.adaptive * GAIN * shortfall / (self.estimate + DAMPING / classes))

    def report(self) -> dict[str, Tensor]:
        """The offsets' slope against the log prior stands for τ(t)."""
        centred = self.log_prior - self.log_prior.mean()
        slope = -(self.offset @ centred) / centred.square().sum().clamp_min(1e-6)
        return super().report() | {"tau": slope, "labeled_tau": self._paced(self.config.tau), "offset": self.offset}

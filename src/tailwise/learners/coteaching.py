"""How the small network learns from the pool: in rounds, from its blend with the frozen head, spread over neighbours.

The two models err differently, and frames of one burst are neighbours in both. So each round's targets are better than
the network that gave them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.learners.probe.heads import Head
from tailwise.learners.probe.whitening import SAMPLE, Whitening
from tailwise.learners.student import balanced_repeats
from tailwise.methods import Part, Run, Stage, Step, Task
from tailwise.methods.blocks.self_training import SelfTraining
from tailwise.stats.calibration import softmax
from tailwise.stats.priors import likeliest_prior
from tailwise.stats.propagation import propagate
from tailwise.stats.splits import Labels
from tailwise.stats.strata import fixed_sample, lowest_in_class
from tailwise.training.trainer import Trainer

SMOOTHING = 0.1  # of every target. It bounds the logits, so that a short run's weight in the blend suits a long one
BALANCE = 0.5  # a class is drawn in proportion to the root of its size
WARM_SHARE = 0.3  # of the steps, on the labels alone: a network that is taught its own early mistakes keeps them
ROUNDS = 4
FIRST_SHARE, LAST_SHARE = 0.6, 0.95  # of each class's images, the surest first, that a round trains on
TAU = 0.5  # the power of the pool's prior
IMAGINED, PRIOR_ROUNDS = 2.0, 30  # images of each class that its EM starts from, and its rounds
REACH = 0.85
POWER = 2.0  # sharpens the targets, which spreading has blurred
WHITENING = 0.6  # more than a head wants, as it brings out what a burst's frames share


@dataclass(frozen=True)
class CoTeachingConfig:
    frozen_features: np.ndarray  # of the source's rows
    frozen_logits: np.ndarray  # of its pool, with their weight in the blend
    weight: float  # of the network's logits
    encode: Callable[[nn.Module, np.ndarray], np.ndarray]  # quicker than the trainer's own pass

    @cached_property
    def frozen_coordinates(self) -> Tensor:
        """The same in every round."""
        return _coordinates(self.frozen_features, self.frozen_logits.shape[1])


class LabelSmoothing(Part):
    name = "smoothing"

    def losses(self, step: Step) -> dict[str, Tensor]:
        logits = step.logits.labeled + step.batch.labeled_prior.log()
        return {self.name: -SMOOTHING / (1 - SMOOTHING) * logits.log_softmax(-1).mean()}


class CoTeaching(SelfTraining):
    name = "coteaching"

    def __init__(self, config: CoTeachingConfig, task: Task) -> None:
        super().__init__(config, task)
        self.warm_steps = int(WARM_SHARE * task.steps)
        self.refresh_every = (task.steps - self.warm_steps) // ROUNDS + 1
        self.allocate(len(config.frozen_logits))

    def plan(self, stages: list[Stage]) -> list[Stage]:
        (main,) = stages
        warm = replace(main.without(self.name), name="labels", steps=self.warm_steps, span=(0, WARM_SHARE))
        return [warm, replace(main, steps=main.steps - warm.steps, span=(WARM_SHARE, 1))]

    def enter(self, run: Run) -> None:
        if self.name in run.stage.parts:
            self.refresh(run)

    def refresh(self, run: Run) -> None:
        if (progress := run.number / run.stage.steps) == 1:
            return
        chances = self._beliefs(cast(Trainer, run))
        confidence, guesses = (each.numpy() for each in chances.max(1))
        share = FIRST_SHARE + (LAST_SHARE - FIRST_SHARE) * progress
        surest = np.flatnonzero(lowest_in_class(guesses, -confidence, share))
        drawn = torch.from_numpy(surest)[balanced_repeats(torch.from_numpy(guesses[surest]), BALANCE)]
        targets = (1 - SMOOTHING) * F.normalize(chances**POWER, p=1) + SMOOTHING / self.task.num_classes
        rows = torch.arange(self.task.num_labeled, self.task.num_rows)
        run.set_pool(self.teach(*(each.to(self.targets.device) for each in (rows, targets, drawn))))

    def _beliefs(self, trainer: Trainer) -> Tensor:
        features = self.config.encode(trainer.state.average.encoder, trainer.source.items)
        own = Head.of(trainer.final_head()).logits(features[self.task.num_labeled :])
        return shared_beliefs(self.config, features, own, trainer.setup.labels)


def shared_beliefs(config: CoTeachingConfig, features: np.ndarray, logits: np.ndarray, labels: Labels) -> Tensor:
    """The pool's class probabilities, given the network's `features` of all rows and its `logits` for the pool."""
    blend = torch.from_numpy(np.r_[labels.one_hot(), leaning_posteriors(config.weight * logits + config.frozen_logits)])
    views = [config.frozen_coordinates, _coordinates(features, labels.num_classes)]
    return propagate(F.normalize(torch.cat(views, dim=1)), blend, REACH)[len(labels) :]


def leaning_posteriors(logits: np.ndarray) -> np.ndarray:
    """They lean only part of the way to the pool's prior. Under all of it, common classes swallow the rare ones; under
    none, a rare class learns its false alarms, which `count` then takes for real.
    """
    chances = softmax(logits)
    prior = likeliest_prior(chances, np.ones(len(chances)), np.full(logits.shape[1], IMAGINED), PRIOR_ROUNDS)
    return softmax(logits, prior**TAU)


def _coordinates(features: np.ndarray, classes: int) -> Tensor:
    whitening = Whitening.fit(features[fixed_sample(len(features), SAMPLE)], classes, WHITENING)
    return F.normalize(whitening(features)[:, :-1])

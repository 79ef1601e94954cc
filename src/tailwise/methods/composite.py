"""A method: one standard head and the parts around it."""

from dataclasses import replace
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.core.errors import UserError
from tailwise.core.records import Batch, Guess, Stage, Step, Task
from tailwise.core.settings import Settings
from tailwise.methods.acr import ACR
from tailwise.methods.blocks.heads import linear_head
from tailwise.methods.paced_acr import PacedACR
from tailwise.methods.part import Part
from tailwise.methods.registry import implied_settings, resolve

Parts = dict[type[Part], Any]  # each part with its Config


def configure(method: str, settings: Settings | None = None, *, pretrained: bool = False, fast: bool = False) -> Parts:
    """The parts of a named method, with the user's overrides. Call it before the `train` settings are applied."""
    settings = settings or Settings()
    for key, value in implied_settings(method).items():
        if settings.resolved.get(key, value) != value:
            raise UserError(f"{method!r} needs --set {key}={value}.")
        settings.given[key] = str(value)
    parts: Parts = {}
    for part in resolve(method):
        defaults = part.pretrained_defaults if pretrained else part.fast_defaults if fast else {}
        config: Any = settings.apply(part.name, replace(part.Config(), **defaults))
        parts[PacedACR if part is ACR and config.paced else part] = config
    return parts


class Method(nn.Module):
    def __init__(self, parts: Parts, task: Task) -> None:
        super().__init__()
        self.task = task
        self.head = linear_head(task)
        self.parts = nn.ModuleDict({part.name: part(config, task) for part, config in parts.items()})

    def active(self, stage: Stage | None = None) -> list[Part]:
        """The parts that take part in a stage, or all of them."""
        return [cast(Part, part) for name, part in self.parts.items() if stage is None or name in stage.parts]

    def plan(self) -> list[Stage]:
        stages = [Stage(name="main", steps=self.task.steps, parts=tuple(self.parts))]
        for part in self.active():
            stages = part.plan(stages)
        return stages

    def read(self, batch: Batch, stage: Stage) -> Step:
        batch = batch._replace(extra_logits={name: self.head(features) for name, features in batch.extra.items()})

        def refine(guess: Guess) -> Guess:
            for part in self.active(stage):
                guess = part.refine(guess, batch)
            return guess

        return Step(batch, batch.features.map(self.head), refine)

    def losses(self, batch: Batch, stage: Stage) -> tuple[dict[str, Tensor], Tensor]:
        """The named loss terms, and the pool batch's pseudo-labels with -1 where they are not confident."""
        step, terms = self.read(batch, stage), {}
        if stage.standard_loss:
            logits = step.logits.labeled
            for part in self.active(stage):
                logits = part.adjust(logits, batch)
            terms["labeled"] = F.cross_entropy(logits, batch.labels)
        for part in self.active(stage):
            terms.update(part.losses(step))
        if not len(batch.pool_rows):
            return terms, batch.pool_rows
        guess = step.guess
        return terms, torch.where(guess.confidence >= self.task.threshold, guess.labels, -1)

    def observe(self, batch: Batch, stage: Stage) -> None:
        step = self.read(batch, stage)
        for part in self.active(stage):
            part.observe(step)

    def keeps_label_prior(self, stage: Stage) -> bool:
        """Whether the final logits are still those for the labeled class prior, as plain FixMatch's are."""
        return not any(
            part.final_head
            or part.removes_prior
            or type(part).adjust is not Part.adjust
            or type(part).prediction_offset is not Part.prediction_offset
            for part in self.active(stage)
        )

    def predict(self, features: Tensor, stage: Stage) -> Tensor:
        for part in self.active(stage):
            if part.final_head:
                return part.predict(features)
        return self.head(features)

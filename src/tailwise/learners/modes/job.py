"""What every mode is asked to do, and the plan that it answers with."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from tailwise.augment.views import AugmentConfig
from tailwise.core.errors import UserError
from tailwise.core.options import Options, model_title
from tailwise.core.settings import Settings
from tailwise.data.dataset import Dataset
from tailwise.learners.backbone_choice import Embedding
from tailwise.learners.base import Budget, Data, Learner
from tailwise.learners.invariances import INVARIANCES, find_invariances
from tailwise.learners.reading import read_embeddings
from tailwise.learners.training import Training
from tailwise.learners.trial import TrialConfig
from tailwise.methods.composite import configure
from tailwise.methods.registry import TAILWIND
from tailwise.training.recipe import EngineConfig, Recipe

LEAST_TRIAL_SECONDS = 30.0  # under this limit a trial would measure nothing, and leave the run itself no time


@dataclass(frozen=True)
class Plan:
    read: Callable[[Budget], Data]
    learners: list[Learner]
    record: dict[str, Any]  # what was chosen, for run.json
    description: str
    summary: Callable[[Data], dict[str, Any]]  # for the report, once the learners have run


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    options: Options
    settings: Settings
    device: torch.device
    earlier: dict[str, Any] | None  # the plan's record, if the run is being resumed

    def trial_share(self) -> float:
        is_hurried = (self.options.time_limit or math.inf) < LEAST_TRIAL_SECONDS
        share = self.settings.apply("trial", TrialConfig(share=0.0) if is_hurried else TrialConfig()).share
        return self.earlier.get("trial_share", 0.0) if self.earlier else share  # 0.1.0 ran none

    def augment(self, defaults: AugmentConfig, *, published: bool = False) -> AugmentConfig:
        """The labels say which changes keep the class, unless the user or a published recipe does."""
        if self.earlier:  # 0.1.0 recorded none
            defaults = replace(defaults, **{name: self.earlier[name] for name in INVARIANCES if name in self.earlier})
        elif not published:
            asked = [name for name in INVARIANCES if f"augment.{name}" not in self.settings.given]
            found: dict[str, Any] = find_invariances(self.dataset, asked)
            defaults = replace(defaults, **found)
        return self.settings.apply("augment", defaults)

    def training(
        self, method: str, recipe: Recipe, *, pretrained: bool, fast: bool = False, engine: EngineConfig | None = None
    ) -> Training:
        has_parts = not (pretrained and method == TAILWIND)
        parts = configure(method, self.settings, pretrained=pretrained, fast=fast) if has_parts else {}
        if not len(self.dataset.pool) and any(part.uses_pool for part in parts):
            raise UserError(f"{method} learns from unlabeled images. Add --unlabeled, or leave --method out.")
        return Training(
            method=method,
            parts=parts,
            recipe=self.settings.apply("train", replace(recipe, steps=self.options.steps or recipe.steps)),
            engine=self.settings.apply("engine", engine or EngineConfig(compile="off" if pretrained else "auto")),
            seed=self.options.seed,
        )


def recorded_views(augment: AugmentConfig) -> dict[str, bool]:
    return {name: getattr(augment, name) for name in INVARIANCES}


def pretrained_plan(
    job: Job, embedding: Embedding, learners: list[Learner], record: dict[str, Any], description: str, spare: float
) -> Plan:
    embedder, option = embedding.embedder, embedding.option

    def summary(data: Data) -> dict[str, Any]:
        network = f"{model_title(option.name)}, pretrained, {option.size} pixels, {embedder.engine.name}"
        return {"network": network, "pool images used": len(data.pool), "images newly embedded": embedder.computed}

    def read(budget: Budget) -> Data:
        return read_embeddings(job.dataset, embedder, embedding.pool_rows, budget.deadline(spare))

    return Plan(read, learners, record | embedding.record(), description, summary)

"""What the learners that take training steps have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from tailwise.learners.base import Data
from tailwise.methods.composite import Parts
from tailwise.sources.base import Source
from tailwise.stats.metrics import summary_scores
from tailwise.stats.splits import Labels
from tailwise.training.loop import Monitor
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Setup, Trainer


@dataclass(frozen=True, kw_only=True)
class Training:
    """A method, and how it is run."""

    method: str
    parts: Parts
    recipe: Recipe
    engine: EngineConfig
    seed: int
    monitor: Monitor | None = None  # adds to the log, in place of the validation scores

    def setup(self, source: Source, labels: Labels, make_encoder: Callable[[], nn.Module], **more: Any) -> Setup:
        shared: dict[str, Any] = {"parts": self.parts, "recipe": self.recipe, "engine": self.engine, "seed": self.seed}
        return Setup(source=source, labels=labels, make_encoder=make_encoder, **shared | more)

    def shortened(self, share: float) -> "Training":
        """For a trial, which keeps no scores in its log. A method's own least length shrinks with it."""
        parts = {
            part: replace(config, least_steps=int(share * config.least_steps))
            if hasattr(config, "least_steps")
            else config
            for part, config in self.parts.items()
        }
        recipe = replace(self.recipe, steps=math.ceil(share * self.recipe.steps))
        return replace(self, parts=parts, recipe=recipe, monitor=lambda trainer: {})

    def monitor_for(self, data: Data) -> Monitor | None:
        """Scores of the weight average for the log. They never steer training."""

        def validate(trainer: Trainer) -> dict[str, Any]:
            predictions = trainer.predict_balanced(trainer.encode(data.val)).argmax(1).cpu().numpy()
            scored = summary_scores(data.images.val_labels, predictions, data.images.classes)
            return {f"val_{name}": scored[name] for name in ("balanced_accuracy", "accuracy")}

        return self.monitor or (validate if len(data.val) else None)


def training_summary(trainer: Trainer, history: list[dict[str, Any]]) -> dict[str, Any]:
    return {"steps": trainer.steps_taken, "training seconds": history[-1]["seconds"]}

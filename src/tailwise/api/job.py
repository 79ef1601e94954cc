"""What a mode of `fit` is given, and what it gives back."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tailwise.analysis.evidence import Evidence
from tailwise.analysis.metrics import scores
from tailwise.api.options import Options
from tailwise.api.run_folder import RunFolder
from tailwise.core.errors import UserError
from tailwise.core.settings import Settings
from tailwise.data.dataset import Dataset
from tailwise.inference.classifier import Classifier
from tailwise.methods.composite import Parts, configure
from tailwise.training.loop import Monitor
from tailwise.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class Job:
    dataset: Dataset
    options: Options
    settings: Settings
    device: torch.device
    folder: RunFolder
    deadline: float | None  # the `time.monotonic()` by which the whole fit should be over

    @property
    def out(self) -> Path:
        return self.folder.path

    @property
    def earlier_plan(self) -> dict[str, Any] | None:
        """What `begin` was given, if this run is being resumed."""
        return self.folder.record.get("plan")

    @property
    def identity(self) -> dict[str, dict[str, Any]]:
        overrides = {key: str(value).lower() for key, value in self.settings.given.items()}
        options = asdict(self.options)
        if self.options.model != self.folder.record.get("options", {}).get("model"):
            options["model"] = self.options.model and model_title(self.options.model)
        return {"options": options, "overrides": overrides, "data": self.dataset.fingerprint}

    def parts(self, method: str, *, pretrained: bool) -> Parts:
        parts = configure(method, self.settings, pretrained=pretrained)
        if not len(self.dataset.pool) and any(part.uses_pool for part in parts):
            raise UserError(f"{method} learns from unlabeled images. Add --unlabeled, or leave --method out.")
        return parts

    def begin(self, plan: dict[str, Any]) -> None:
        """Call once all settings have been applied, and before any long work. `plan` holds what the mode chose."""
        self.settings.reject_unused()
        self.folder.begin(self.identity | {"settings": self.settings.resolved}, self.device, plan=plan)


@dataclass(frozen=True, kw_only=True)
class Fitted:
    classifier: Classifier
    dataset: Dataset  # without the images that turned out to be damaged
    evidence: Evidence
    summary: dict[str, Any]  # flat, for the report and run.json
    previews: dict[str, np.ndarray] | None = None


def model_title(model: str) -> str:
    """`--model` without the folders of a path, as a run's files may be shared."""
    return model if model.startswith(("hf-hub:", "hf_hub:")) else re.sub(r"[^=]*[/\\](?=.)", "", model)


def validation(items: np.ndarray | None, dataset: Dataset) -> Monitor | None:
    """Scores of the weight average for the log. They never steer training."""
    if items is None:
        return None

    def monitor(trainer: Trainer) -> dict[str, Any]:
        predictions = trainer.predict_balanced(trainer.encode(items)).argmax(1).cpu().numpy()
        scored = scores(dataset.val_labels, predictions, dataset.classes)
        return {f"val_{name}": scored[name] for name in ("balanced_accuracy", "accuracy")}

    return monitor

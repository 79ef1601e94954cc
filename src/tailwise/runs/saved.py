"""Opening a finished run, of any released format."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from tailwise.core.errors import UserError
from tailwise.core.run_files import EVIDENCE
from tailwise.core.stored import reading, require_version
from tailwise.predictors.base import Predictor
from tailwise.predictors.storage import load_predictor
from tailwise.runs.labeled_set import VERSION, LabeledSet
from tailwise.runs.version1 import migrate
from tailwise.stats.prevalence import SetCounter


@dataclass(frozen=True)
class SavedRun:
    path: Path
    predictor: Predictor
    labeled: LabeledSet | None  # the two model files alone are enough to predict

    def require_labeled(self) -> LabeledSet:
        if self.labeled is None:
            raise UserError(f"{self.path} lacks {EVIDENCE}, which this needs. Copy the whole run folder.")
        return self.labeled

    @cached_property
    def counter(self) -> SetCounter:
        labeled, detector = self.require_labeled(), self.predictor.detector
        assert detector is not None
        return SetCounter(
            labeled.errors, labeled.labels, None if labeled.encoder_saw_labels else labeled.features, detector
        )


def open_run(folder: Path, device: torch.device) -> SavedRun:
    predictor, path = load_predictor(folder, device), folder / EVIDENCE
    if not path.exists():
        return SavedRun(folder, predictor, None)
    with reading(path, "Copy the run again."), np.load(path) as stored:
        about = json.loads(stored["about"].item())
        require_version(path, about["version"], VERSION)
        if about["version"] == VERSION and about["model_sha256"] == predictor.checksum:
            return SavedRun(folder, predictor, LabeledSet.from_arrays(stored, about))
        if about["version"] == 1 and predictor.detector is None:  # it has no checksum, so shapes must do
            width = stored["labeled.features"].shape[1]
            if (about["classes"], width) == (predictor.classes, predictor.network.head.in_features):
                return SavedRun(folder, *migrate(predictor, stored, about))
    raise UserError(f"The files in {folder} come from different runs: {EVIDENCE} is another model's.")

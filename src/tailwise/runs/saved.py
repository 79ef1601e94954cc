"""Opening a finished run, of any released format."""

import json
from dataclasses import dataclass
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


@dataclass(frozen=True)
class SavedRun:
    path: Path
    predictor: Predictor
    labeled: LabeledSet | None  # the two model files alone are enough to predict

    def require_labeled(self) -> LabeledSet:
        if self.labeled is None:
            raise UserError(f"{self.path} lacks {EVIDENCE}, which this needs. Copy the whole run folder.")
        return self.labeled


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

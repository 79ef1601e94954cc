"""What a run keeps of its labeled images, so that `count`, `suggest` and `eval` never need the images themselves."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.core.files import atomic_path
from tailwise.core.run_files import EVIDENCE
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels

VERSION = 2
_ARRAYS = ("features", "keys", "val_keys", "val_classes", "declined")
_LABEL_COLUMNS = ("classes", "groups", "active")


@dataclass(frozen=True, kw_only=True)
class LabeledSet:
    labels: Labels  # that the model learned from
    features: np.ndarray
    encoder_saw_labels: bool
    keys: np.ndarray  # hashes of the files' bytes
    val_keys: np.ndarray
    val_classes: np.ndarray
    declined: np.ndarray  # keys of suggestions that were left unlabeled
    errors: HeldOut  # calibrated predictions that behave like the model's own on new images; there may be none

    def known_labels(self, keys: np.ndarray) -> np.ndarray:
        """The label of each file that has one, by its hash, and -1 for the others."""
        known = np.r_[self.keys, self.val_keys].tolist(), np.r_[self.labels.classes, self.val_classes].tolist()
        labels = dict(zip(*known, strict=True))
        return np.array([labels.get(key, -1) for key in keys.tolist()], np.int64)

    def save(self, run: Path, model_checksum: str) -> None:
        about = {"version": VERSION, "model_sha256": model_checksum, "source": self.errors.source}
        about["encoder_saw_labels"] = self.encoder_saw_labels
        arrays: dict[str, Any] = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {"about": json.dumps(about), "errors.logits": self.errors.logits, "errors.rows": self.errors.rows}
        for part, labels in {"labels": self.labels, "errors": self.errors.labels}.items():
            arrays |= {f"{part}.{name}": getattr(labels, name) for name in _LABEL_COLUMNS}
        with atomic_path(run / EVIDENCE) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def from_arrays(cls, stored: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> "LabeledSet":
        logits = stored["errors.logits"]
        labels, tested = (
            Labels(**{name: stored[f"{part}.{name}"] for name in _LABEL_COLUMNS}, num_classes=logits.shape[1])
            for part in ("labels", "errors")
        )
        errors = HeldOut(logits, tested, stored["errors.rows"], about["source"])
        arrays = {name: stored[name] for name in _ARRAYS}
        return cls(labels=labels, errors=errors, encoder_saw_labels=about["encoder_saw_labels"], **arrays)

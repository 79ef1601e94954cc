"""What a run measures with the test set and the pool's true labels. Nothing here reaches training."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tailwise.bench.corpus import indices
from tailwise.core.files import atomic_path
from tailwise.core.run_files import TEST_FEATURES
from tailwise.data.dataset import Dataset
from tailwise.stats.metrics import class_scores, summary_scores
from tailwise.training.trainer import Trainer

SAMPLE, COMPONENTS = 2000, 50  # of the test features that are kept for t-SNE


class Scorer:
    def __init__(self, dataset: Dataset, test: np.ndarray, evaluations: int) -> None:
        self.dataset, self.test, self.evaluations = dataset, test, evaluations
        self.pool_labels = indices(dataset.pool.labels, dataset.classes)  # -1 where nobody knows, or of no class
        self._encoded: tuple[int, Tensor] | None = None

    def __call__(self, trainer: Trainer) -> dict[str, Any]:
        """The additions to an entry of the log."""
        entry: dict[str, Any] = {}
        if self.pool_mix and any(part.uses_pool for part in trainer.method.active(trainer.stage)):
            guessed = self._pseudo_labels(trainer)
            entry["pseudo_label_precision"] = float(
                ((guessed == self.pool_labels) & (guessed >= 0)).sum() / max((guessed >= 0).sum(), 1)
            )
        done, total = trainer.steps_done, trainer.total_steps
        before = done - trainer.method.task.capped(trainer.setup.engine.log_every, 0.05)
        if done * self.evaluations // total > max(before, 0) * self.evaluations // total:
            entry |= self.evaluation(self._heads(trainer))
        return entry

    def features(self, trainer: Trainer) -> Tensor:
        """Of the test images. Those of the last evaluation also serve the summary."""
        if self._encoded is None or self._encoded[0] != trainer.steps_done:
            self._encoded = trainer.steps_done, trainer.encode(self.test)
        return self._encoded[1]

    def evaluation(self, heads: dict[str, Tensor]) -> dict[str, float]:
        """Both metrics of each head's test logits."""
        entry: dict[str, float] = {}
        for head, logits in heads.items():
            scored = self._scores(logits)
            entry |= {f"{head}_top1": scored["accuracy"], f"{head}_recall": scored["balanced_accuracy"]}
        return entry

    def summary(self, logits: Tensor, trainer: Trainer | None = None) -> dict[str, Any]:
        classes = self.dataset.classes
        summary = {
            "classes": classes,
            "labeled_counts": np.bincount(self.dataset.labels).tolist(),
            "test_counts": np.bincount(self.dataset.val_labels, minlength=len(classes)).tolist(),
            "pool_mix": self.pool_mix,
            "test_recall": [each["recall"] for each in self._scores(logits)["per_class"].values()],
            "left_out": self.dataset.skipped,
        }
        if trainer and self.pool_mix and any(part.uses_pool for part in trainer.method.active()):
            # An image with no confident label counts against recall alone.
            scored = class_scores(self.pool_labels, self._pseudo_labels(trainer), len(classes))
            summary["pseudo_labels"] = {name: getattr(scored, name).tolist() for name in ("precision", "recall", "f1")}
        return summary

    @cached_property
    def pool_mix(self) -> list[float]:
        """The true one, if it is known."""
        known = self.pool_labels[self.pool_labels >= 0]
        return (np.bincount(known, minlength=len(self.dataset.classes)) / len(known)).tolist() if len(known) else []

    def save_sample(self, test_features: Tensor, folder: Path) -> None:
        rows = np.sort(np.random.default_rng(0).permutation(len(self.test))[:SAMPLE])
        features = test_features.cpu()[rows]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            left, singular, _ = torch.pca_lowrank(features, min(COMPONENTS, *features.shape))
        with atomic_path(folder / TEST_FEATURES) as partial, partial.open("wb") as file:
            np.savez(file, features=(left * singular).numpy(), labels=self.dataset.val_labels[rows])

    def _pseudo_labels(self, trainer: Trainer) -> np.ndarray:
        return trainer.state.pseudo_labels[len(self.dataset.labels) :].cpu().numpy()

    def _scores(self, logits: Tensor) -> dict[str, Any]:
        return summary_scores(self.dataset.val_labels, logits.argmax(1).cpu().numpy(), self.dataset.classes)

    @torch.no_grad()
    def _heads(self, trainer: Trainer) -> dict[str, Tensor]:
        """The method's own prediction; its standard head; and that head with post-hoc logit adjustment."""
        features = self.features(trainer)
        standard = trainer.state.average.method.head(features)
        counts = torch.bincount(trainer.labeled[1], minlength=len(self.dataset.classes)).to(standard)
        return {"final": trainer.predict(features), "standard": standard, "posthoc": standard - counts.log()}

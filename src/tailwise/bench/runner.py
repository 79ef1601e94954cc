"""Doing one run in its folder: skipping it, resuming it, or noting why it failed."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from tailwise.bench.cells import Cell
from tailwise.bench.corpus import Corpus, load_corpus
from tailwise.bench.inputs import learner_for, precision_of, read_inputs, scratch_setup
from tailwise.bench.mirror import Mirror
from tailwise.bench.protocol import RunConfig, RunSpec
from tailwise.bench.results import EARLIER_SETTINGS, HEADS, Result
from tailwise.bench.scoring import Scorer
from tailwise.core.errors import TrainingError, UserError
from tailwise.core.files import atomic_path, write_json
from tailwise.core.run_files import (
    CHECKPOINT,
    DESCRIPTION,
    FAILURE,
    METRICS,
    RECORD,
    SPLIT,
    TEST_FEATURES,
    WEIGHTS,
    read_history,
)
from tailwise.learners.base import Data
from tailwise.learners.selection import fit_and_select
from tailwise.methods.registry import TAILWIND
from tailwise.predictors.storage import save_predictor
from tailwise.runs.folder import RunFolder
from tailwise.training.checkpointer import Checkpointer
from tailwise.training.streamed import StreamedRun
from tailwise.training.trainer import Trainer


class Outcome(NamedTuple):
    status: Literal["done", "skipped", "failed", "refused"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class Workplace:
    """Where runs read and write. None of it changes a result."""

    out: Path
    data: Path | None = None
    plugins: tuple[Path, ...] = ()
    tensorboard: bool = False
    fresh: bool = False


class Runner:
    """Runs on one device, one at a time. Runs on the same split share its decoded images."""

    def __init__(self, place: Workplace, device: torch.device) -> None:
        self.place, self.device = place, device
        self._corpus = cache(load_corpus)
        self.cut = lru_cache(1)(lambda cell, seed: self.corpus(cell).cut(cell, seed))
        self._inputs: tuple[Any, Data, np.ndarray] | None = None

    def corpus(self, cell: Cell) -> Corpus:
        return self._corpus(cell.dataset, cell.size, self.place.data)

    def config(self, spec: RunSpec) -> RunConfig:
        dataset = self.cut(spec.cell, spec.split_seed).dataset
        return spec.config(len(dataset.classes), len(dataset.pool))

    def run(self, spec: RunSpec) -> Outcome:
        config = self.config(spec)
        try:
            with self._claim(spec, config) as folder:
                path = folder.path
                status: Literal["done", "skipped"] = "skipped" if folder.finished else "done"
                if not folder.finished:
                    try:
                        folder.finish(self._train(spec, config, path))
                    except Exception as error:  # one diverged seed, or one faulty plugin, must not end a sweep
                        return note_failure(path, error)
                elif self.place.tensorboard:
                    Mirror(path).close()
                result = Result(path, folder.record)
                return Outcome(status, f"top-1 {result.score():.1f}, mean recall {result.score(metric='recall'):.1f}")
        except UserError as error:
            return Outcome("refused", str(error))

    @contextmanager
    def stepwise(self, spec: RunSpec) -> Iterator[StreamedRun]:
        """An unfinished run from scratch, for the caller to take steps of. After the last one, `run` finishes it."""
        config = self.config(spec)
        with self._claim(spec, config) as folder:
            data, test = self._read(spec)
            scorer = Scorer(data.images, test, config.bench.evaluations)
            yield StreamedRun(scratch_setup(spec, config, data, self.device), folder.path, scorer)

    @contextmanager
    def _claim(self, spec: RunSpec, config: RunConfig) -> Iterator[RunFolder]:
        """The run's folder, finished or ready to train in."""
        path, identity = self.place.out / spec.path, spec.identity(config, self.corpus(spec.cell).digest)
        with RunFolder.claim(path, resume=True, command="bench") as folder:
            if self.place.fresh:
                folder.record = {}
                for name in (CHECKPOINT, METRICS, WEIGHTS, DESCRIPTION, TEST_FEATURES, SPLIT, FAILURE):
                    (path / name).unlink(missing_ok=True)
            precisions = self._require_same(folder, identity, spec, config)
            if not folder.finished:
                folder.begin(identity, self.device, precisions=precisions)
                (path / FAILURE).unlink(missing_ok=True)
            yield folder

    def _require_same(
        self, folder: RunFolder, identity: dict[str, dict[str, Any]], spec: RunSpec, config: RunConfig
    ) -> list[str]:
        """Refuse a folder that holds another run. Returns the precisions that it will have been trained in."""
        precision = precision_of(spec, config, self.device)
        if not folder.record:
            return [precision]
        folder.record["settings"] = EARLIER_SETTINGS | folder.record["settings"]
        folder.require_same(identity)
        earlier = Result(folder.path, folder.record)
        if (
            folder.finished
            and config.engine.precision != "auto"
            and precision not in (earlier.precisions or [precision])
        ):
            raise UserError(f"{folder.path} was trained in {earlier.precision}. Give this precision another --out.")
        return sorted({precision, *earlier.precisions})

    def _train(self, spec: RunSpec, config: RunConfig, path: Path) -> dict[str, Any]:
        (data, test), rows = self._read(spec), self.cut(spec.cell, spec.split_seed).rows
        with atomic_path(path / SPLIT) as partial, partial.open("wb") as file:
            np.savez_compressed(file, labeled=rows["labeled"], pool=rows["pool"])
        scorer = Scorer(data.images, test, config.bench.evaluations)
        mirror = Mirror(path) if self.place.tensorboard else None

        def monitor(trainer: Trainer) -> dict[str, Any]:
            if mirror:
                mirror.catch_up()
            return scorer(trainer)

        try:
            learners = [learner_for(spec, config, data, self.device, monitor)]
            # Only Tailwind learns anything from held-out labels.
            selection = fit_and_select(
                learners, data, seed=spec.seed, cross_validate=spec.method == TAILWIND, workdir=path
            )
        finally:
            if mirror:
                mirror.close()
        best, trainer = selection.best, selection.best.trainer
        if trainer is None:  # no steps were taken, so the log is one evaluation of the one head
            logits, checkpointer = torch.as_tensor(best.head.logits(test)), Checkpointer(path)
            checkpointer.restore()
            checkpointer.log({"step": 0} | scorer.evaluation(dict.fromkeys(HEADS, logits)))
            scorer.save_sample(logits, path)
            return scorer.summary(logits) | {"verdict": selection.verdict}
        features = trainer.encode(test)
        logits, seconds = trainer.predict(features), read_history(path)[-1]["seconds"]
        summary = scorer.summary(logits, trainer) | {"steps": trainer.total_steps, "seconds": seconds}
        # Frozen features are the same for every method, so there the logits are what a picture can compare.
        scorer.save_sample(features if spec.protocol.mode == "scratch" else logits, path)
        if spec.protocol.mode == "scratch" and best.predictor:
            summary["parameters"] = sum(parameter.numel() for parameter in best.predictor.network.encoder.parameters())
            save_predictor(best.predictor, path)
        return summary

    def _read(self, spec: RunSpec) -> tuple[Data, np.ndarray]:
        key = (spec.protocol, spec.cell, spec.split_seed)
        if self._inputs is None or self._inputs[0] != key:
            self._inputs = None  # free the last split's memory first
            self._inputs = key, *read_inputs(self.cut(spec.cell, spec.split_seed).dataset, spec, self.device)
        return self._inputs[1:]


def note_failure(path: Path, error: BaseException) -> Outcome:
    expected = isinstance(error, UserError | TrainingError)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    if (path / RECORD).exists():
        write_json(path / FAILURE, {"error": message, "traceback": traceback.format_exception(error)})
    return Outcome("failed", message if expected else f"{message} (the traceback is in {path / FAILURE})")

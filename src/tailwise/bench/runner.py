"""Doing one run in its folder: skipping it, resuming it, or noting why it failed."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from tailwise.bench.corpus import Corpus, Cut, load_corpus
from tailwise.bench.inputs import learn, precision_of, read_inputs, scratch_setup
from tailwise.bench.mirror import Mirror
from tailwise.bench.protocol import RunConfig, RunSpec
from tailwise.bench.results import EARLIER_SETTINGS, HEADS, METRIC_NAMES, Result, metrics_of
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
from tailwise.learners.base import Candidate, Data
from tailwise.learners.collapse import sign_on_own_labels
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

    def __init__(self, place: Workplace, device: torch.device, load: Callable[..., Corpus] = load_corpus) -> None:
        self.place, self.device = place, device
        self._corpus, self._cut = cache(load), lru_cache(1)(Corpus.cut)
        self._inputs: tuple[Any, Data, np.ndarray] | None = None

    def corpus(self, spec: RunSpec) -> Corpus:
        whole = self._corpus(spec.cell.dataset, spec.cell.size, self.place.data)
        return whole.for_validation if spec.protocol.validation else whole

    def cut(self, spec: RunSpec) -> Cut:
        return self._cut(self.corpus(spec), spec.cell, spec.split_seed)

    def config(self, spec: RunSpec) -> RunConfig:
        dataset = self.cut(spec).dataset
        return spec.config(len(dataset.classes), len(dataset.pool))

    def earlier(self, spec: RunSpec, config: RunConfig) -> Result | None:
        """The work in its folder that the run would keep. Refuses as `run` would, and changes nothing."""
        if not (path := self.place.out / spec.path).exists():
            return None
        with RunFolder.claim(path, resume=True, command="bench") as folder:
            if self.place.fresh or not folder.record:
                return None
            digest = self.corpus(spec).digest or folder.record["data"]["data"]  # an outline has none
            self._require_same(folder, spec.identity(config, digest), spec, config)
            return Result(path, folder.record)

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
                return Outcome(status, _describe(Result(path, folder.record)))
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
        path, identity = self.place.out / spec.path, spec.identity(config, self.corpus(spec).digest)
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
        (data, test), rows = self._read(spec), self.cut(spec).rows
        with atomic_path(path / SPLIT) as partial, partial.open("wb") as file:
            np.savez_compressed(file, labeled=rows["labeled"], pool=rows["pool"])
        scorer, is_tailwind = Scorer(data.images, test, config.bench.evaluations), spec.method == TAILWIND
        mirror = Mirror(path) if self.place.tensorboard else None

        def monitor(trainer: Trainer) -> dict[str, Any]:
            if mirror:
                mirror.catch_up()
            return {} if is_tailwind else scorer(trainer)

        try:
            selection = learn(spec, config, data, self.device, monitor, path)
            if is_tailwind:
                return _score_head(spec, selection.best, scorer, path) | {"verdict": selection.verdict}
            return _score_training(spec, selection.best, data, scorer, path)
        finally:
            if mirror:
                mirror.close()

    def _read(self, spec: RunSpec) -> tuple[Data, np.ndarray]:
        key = (replace(spec.protocol, overrides={}), spec.cell, spec.split_seed)
        if self._inputs is None or self._inputs[0] != key:
            self._inputs = None  # free the last split's memory first
            self._inputs = key, *read_inputs(self.cut(spec).dataset, spec, self.device)
        return self._inputs[1:]


def _describe(result: Result) -> str:
    scores = ", ".join(f"{METRIC_NAMES[metric]} {result.score(metric=metric):.1f}" for metric in metrics_of([result]))
    sign = result.record["summary"].get("collapse")
    return f"{scores}. It has collapsed, or has not learned: {sign}." if sign else scores


def _score_head(spec: RunSpec, best: Candidate, scorer: Scorer, path: Path) -> dict[str, Any]:
    """Tailwind's one head is fitted after any steps, so the log ends with its only evaluation."""
    features = best.features().val if spec.protocol.mode == "tune" else scorer.test
    logits, checkpointer = torch.as_tensor(best.head.logits(features)), Checkpointer(path)
    checkpointer.restore()
    step = best.trainer.steps_done if best.trainer else 0
    checkpointer.log({"step": step} | scorer.evaluation(dict.fromkeys(HEADS, logits)))
    scorer.save_sample(torch.as_tensor(features).float() if spec.protocol.mode == "tune" else logits, path)
    return scorer.summary(logits)


def _score_training(spec: RunSpec, best: Candidate, data: Data, scorer: Scorer, path: Path) -> dict[str, Any]:
    trainer = best.trainer
    assert trainer is not None
    features = scorer.features(trainer)
    logits, seconds = trainer.predict(features), read_history(path)[-1]["seconds"]
    summary = scorer.summary(logits, trainer) | {"steps": trainer.total_steps, "seconds": seconds}
    own = trainer.predict_balanced(trainer.features(range(len(data.labels))))
    summary["collapse"] = sign_on_own_labels(own.argmax(1).cpu().numpy(), data)
    # Frozen features are the same for every method, so there the logits are what a picture can compare.
    scorer.save_sample(logits if spec.protocol.mode == "probe" else features, path)
    if spec.protocol.mode == "scratch" and best.predictor:
        summary["parameters"] = sum(parameter.numel() for parameter in best.predictor.network.encoder.parameters())
        save_predictor(best.predictor, path)
    return summary


def note_failure(path: Path, error: BaseException) -> Outcome:
    expected = isinstance(error, UserError | TrainingError)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    if (path / RECORD).exists():
        write_json(path / FAILURE, {"error": message, "traceback": traceback.format_exception(error)})
    return Outcome("failed", message if expected else f"{message} (the traceback is in {path / FAILURE})")

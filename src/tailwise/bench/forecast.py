"""`--dry-run`: what each run would train and for about how long, after the checks that the runs would make."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from tailwise.bench.corpus import outline_or_corpus
from tailwise.bench.inputs import embedder_of
from tailwise.bench.own_methods import is_built_in
from tailwise.bench.protocol import RunConfig, RunSpec
from tailwise.bench.runner import Runner, Workplace
from tailwise.bench.sweep import check
from tailwise.core.devices import count_flops, nominal_flops
from tailwise.core.errors import UserError
from tailwise.data.dataset import Dataset
from tailwise.encoders.image import scratch_encoder
from tailwise.encoders.neck import Neck
from tailwise.learners.plan import roughly
from tailwise.learners.reading import labels_of
from tailwise.methods.composite import Method
from tailwise.sources.embed import Embedder
from tailwise.sources.features import FeatureSource
from tailwise.training.trainer import Setup, Trainer, lay_out

LEAST_STEP_SECONDS = 3e-3  # Python's share of a step, which is all that counts on cached features
SOLVER_SECONDS = 5.0  # of Tailwind's cross-validated heads
GPU_NOTE = " That is a laptop GPU's. An H100 took the paper's step ten times as fast."


class _Network(NamedTuple):
    width: int
    parameters: int
    flops: int  # of one image


class _Forecast(NamedTuple):
    description: str
    steps: int
    seconds: float


def forecast(specs: list[RunSpec], place: Workplace, devices: list[torch.device]) -> Iterator[str]:
    """Lines for the user. No data set is downloaded, and nothing is timed."""
    runner = Runner(place, devices[0], outline_or_corpus)
    check(specs, runner, devices)
    rows: dict[tuple[str, str], list[RunSpec]] = {}
    for spec in specs:
        rows.setdefault((spec.cell.name, spec.label), []).append(spec)
    seconds, refusals = 0.0, []
    for (cell, label), same in rows.items():
        config, finished = runner.config(same[0]), 0
        expected = _forecast(same[0], config, runner.cut(same[0]).dataset, runner.device)
        for spec in same:
            try:
                earlier = runner.earlier(spec, config)
            except UserError as error:
                refusals.append(str(error))
                continue
            if earlier and earlier.finished:
                finished += 1
            else:
                done = earlier.history[-1]["step"] if earlier and earlier.history else 0
                seconds += expected.seconds * (1 - done / max(expected.steps, 1))
        state = f"; {finished} of {len(same)} finished" * bool(finished)
        yield f"{cell} {label}: {expected.description}. About {_duration(expected.seconds)} a run{state}."
    if refusals:
        raise UserError("\n".join([*refusals, "To replace runs that were started differently, add --fresh."]))
    yield _total(specs, runner, devices, seconds)


def _total(specs: list[RunSpec], runner: Runner, devices: list[torch.device], seconds: float) -> str:
    if not seconds:
        return "Nothing is left to train."
    device, protocol = runner.device, specs[0].protocol
    at_once = min(len(set(devices)), len(specs))  # runs on one device share its speed
    text = f"About {_duration(seconds / at_once)} in all, at a nominal speed for {device.type}."
    text += GPU_NOTE * (device.type == "cuda")
    if protocol.mode != "scratch":
        each = _network(specs[0], "", device).flops / _embedding_flops(specs[0], device)
        text += f" Images that are not in the cache add about {_duration(1000 * each)} a thousand."
    return text


def _forecast(spec: RunSpec, config: RunConfig, dataset: Dataset, device: torch.device) -> _Forecast:
    mode, recipe, network = spec.protocol.mode, config.recipe, _network(spec, config.model, device)
    size = spec.protocol.img_size or spec.cell.size
    described = f"{config.model} with {network.parameters:,} parameters at {size} pixels"
    if not spec.takes_steps:
        return _Forecast(f"{described}; {config.recipe_name}", 0, SOLVER_SECONDS)
    setup = _blank_setup(config, dataset, network.width if mode == "probe" else 1, pretrained=mode != "scratch")
    if mode == "probe" and not all(map(is_built_in, config.parts)):
        Trainer(setup).prepare()  # which refuses a loss that cannot act on cached features
    with torch.random.fork_rng(devices=[]):
        method = Method(config.parts, setup.task(network.width))
    stages, layouts, work = lay_out(method, recipe)
    steps = sum(stage.steps for stage in stages)
    evaluations = min(config.bench.evaluations, steps // method.task.capped(config.engine.log_every, 0.05))
    # A backward pass costs two forward ones, over the share of the weights that train.
    trained = (1 + 2 * config.tune.share) / 3 if mode == "tune" else 1
    passes = 0 if mode == "probe" else trained * sum(work) + evaluations * len(dataset.val_labels)
    speed = nominal_flops(device, float32=config.engine.dtype_on(device) == torch.float32)
    seconds = max(passes * network.flops / speed, steps * LEAST_STEP_SECONDS)
    if mode == "tune":  # the tuned backbone embeds the images again
        seconds += len(setup.source) * network.flops / _embedding_flops(spec, device)
    uses_pool = any(layout.strong_views for layout in layouts)
    batch = f"{recipe.labeled_batch} labeled" + f" and {recipe.pool_batch} pool" * uses_pool
    training = f"{steps:,} steps of {batch} images, {recipe.optimizer} at {recipe.rate:g}, {recipe.schedule} schedule"
    return _Forecast(f"{described}; the {config.recipe_name} recipe: {training}", steps, seconds)


def _blank_setup(config: RunConfig, dataset: Dataset, width: int, *, pretrained: bool) -> Setup:
    """The run's method and recipe, on rows of zeros that take no memory."""
    rows = np.broadcast_to(np.float32(0), (len(dataset.labels) + len(dataset.pool), width))
    source = FeatureSource(rows, torch.device("cpu"))
    return Setup(
        source=source,
        labels=labels_of(dataset),
        make_encoder=partial(Neck, source.sample),
        parts=config.parts,
        recipe=config.recipe,
        pretrained=pretrained,
    )


def _embedding_flops(spec: RunSpec, device: torch.device) -> float:
    return nominal_flops(device, int8=embedder_of(spec.protocol, device).engine.int8)


def _network(spec: RunSpec, model: str, device: torch.device) -> _Network:
    if spec.protocol.mode == "scratch":
        return _scratch_network(model, spec.cell.size)
    return _backbone(embedder_of(spec.protocol, device))


@lru_cache(1)
def _backbone(embedder: Embedder) -> _Network:
    size = embedder.encoder.size
    return _measure(embedder.encoder, torch.zeros(1, 3, size, size, device=embedder.device))


@cache
def _scratch_network(model: str, size: int) -> _Network:
    """Built as a run builds it, which refuses a size that it cannot take."""
    pixels = np.random.default_rng(0).integers(256, size=(8, size, size, 3), dtype=np.uint8)
    with torch.random.fork_rng(devices=[]):
        return _measure(scratch_encoder(model, pixels).eval(), torch.from_numpy(pixels[:1]))


def _measure(encoder: Any, image: torch.Tensor) -> _Network:
    parameters = sum(parameter.numel() for parameter in encoder.parameters())
    return _Network(encoder.width, parameters, count_flops(encoder, image))


def _duration(seconds: float) -> str:
    hours = seconds / 3600
    return roughly(seconds) if hours < 2 else f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:,.0f} days"

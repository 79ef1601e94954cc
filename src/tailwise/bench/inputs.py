"""A split's images as the learners take them: pixels, or a pretrained backbone's cached features."""

from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch

from tailwise.bench.protocol import Protocol, RunConfig, RunSpec
from tailwise.data.catalog import Catalog
from tailwise.data.choose import choose_decoding
from tailwise.data.dataset import Dataset
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.encoders.image import scratch_body
from tailwise.learners.base import Data, Learner
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.on_features import FeatureLearner
from tailwise.learners.reading import read_embeddings, read_pixels
from tailwise.learners.scratch import ScratchLearner
from tailwise.learners.selection import Selection, fit_and_select
from tailwise.learners.training import Training
from tailwise.learners.tuned import TunedLearner
from tailwise.methods.registry import TAILWIND
from tailwise.sources.embed import Embedder
from tailwise.training.loop import Monitor
from tailwise.training.trainer import Setup


def read_inputs(dataset: Dataset, spec: RunSpec, device: torch.device) -> tuple[Data, np.ndarray]:
    """What a learner is given, and the test images as its network takes them."""
    dataset = replace(dataset, decoding=choose_decoding(dataset.labeled))
    if spec.protocol.mode == "scratch":
        data = read_pixels(dataset, spec.cell.size)
    elif spec.protocol.mode == "probe":
        embedder = embedder_of(spec.protocol, device, dataset.decoding)
        data = read_embeddings(dataset, embedder, np.arange(len(dataset.pool)))
    else:
        data = _read_for_tuning(dataset, embedder_of(spec.protocol, device, dataset.decoding))
    return replace(data, val=data.val[:0]), data.val


def _read_for_tuning(dataset: Dataset, embedder: Embedder) -> Data:
    """Features for the head that tuning starts from, but pixels of the test images."""
    pixels = read_pixels(replace(dataset, pool=Catalog()), embedder.encoder.size)
    readable = replace(pixels.images, pool=dataset.pool)
    data = read_embeddings(readable.without_val(), embedder, np.arange(len(dataset.pool)))
    return replace(data, val=pixels.val, dataset=replace(data.images, val=readable.val, val_labels=readable.val_labels))


def learn(
    spec: RunSpec, config: RunConfig, data: Data, device: torch.device, monitor: Monitor, folder: Path
) -> Selection:
    """Only Tailwind learns anything from held-out labels, and only its tuned backbone embeds the test images itself."""
    is_tailwind, learners = spec.method == TAILWIND, _learners(spec, config, data, device, monitor)
    data = data if is_tailwind else replace(data, dataset=data.images.without_val())
    return fit_and_select(learners, data, seed=spec.seed, cross_validate=is_tailwind, workdir=folder)


def _learners(spec: RunSpec, config: RunConfig, data: Data, device: torch.device, monitor: Monitor) -> list[Learner]:
    training = _training(spec, config, monitor)
    if spec.protocol.mode == "scratch":
        return [ScratchLearner(training, config.model, config.views, device)]
    # Other methods start from the labels-only head, so that what they gain from the pool is their own.
    frozen = FrozenLearner(config=config.tailwind if spec.method == TAILWIND else None, seed=spec.seed)
    embedder = embedder_of(spec.protocol, device, data.images.decoding)
    if spec.protocol.mode == "tune":
        return [frozen, TunedLearner(training, embedder, config.tune, config.tailwind, config.views, 0.0)]
    return [frozen] if spec.method == TAILWIND else [FeatureLearner(training, embedder, config.views)]


def scratch_setup(spec: RunSpec, config: RunConfig, data: Data, device: torch.device) -> Setup:
    return ScratchLearner(_training(spec, config), config.model, config.views, device).setup(data.items, data.labels)


def _training(spec: RunSpec, config: RunConfig, monitor: Monitor | None = None) -> Training:
    return Training(
        method=spec.method,
        parts=config.parts,
        recipe=config.recipe,
        engine=config.engine,
        seed=spec.seed,
        monitor=monitor,
    )


def precision_of(spec: RunSpec, config: RunConfig, device: torch.device) -> str:
    """That of the encoder. Heads are in float32 everywhere."""
    if spec.protocol.mode == "probe":
        return _engine_name(str(spec.protocol.model), spec.protocol.img_size, device)
    return str(config.engine.dtype_on(device)).removeprefix("torch.")


@cache
def _engine_name(model: str, size: int, device: torch.device) -> str:
    return _embedder(model, size, device, EMPTY).engine.name


def require_model(protocol: Protocol, device: torch.device) -> None:
    """Refuse an unknown network, or weights that cannot be had, before the first run."""
    if protocol.mode != "scratch":
        embedder_of(protocol, device)
    elif protocol.model:
        with torch.device("meta"):
            scratch_body(protocol.model)


def embedder_of(protocol: Protocol, device: torch.device, decoding: Decoding = EMPTY) -> Embedder:
    return _embedder(str(protocol.model), protocol.img_size, device, decoding)


@lru_cache(1)
def _embedder(model: str, size: int, device: torch.device, decoding: Decoding) -> Embedder:
    from tailwise.encoders.backbones import load_pretrained  # imports timm

    # The usual features, so that methods compare with figures elsewhere and with runs that are stored.
    return Embedder(load_pretrained(model, size).with_middle(False), device, decoding)

"""A split's images as the learners take them: pixels, or a pretrained backbone's cached features."""

from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
import torch

from tailwise.bench.protocol import Protocol, RunConfig, RunSpec
from tailwise.data.choose import choose_decoding
from tailwise.data.dataset import Dataset
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.encoders.image import scratch_body, scratch_encoder
from tailwise.learners.base import Data, Learner
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.on_features import FeatureLearner
from tailwise.learners.reading import read_embeddings, read_pixels
from tailwise.learners.scratch import ScratchLearner
from tailwise.learners.training import Training
from tailwise.methods.registry import TAILWIND
from tailwise.sources.embed import Embedder
from tailwise.sources.pixels import PixelSource
from tailwise.training.loop import Monitor
from tailwise.training.trainer import Setup


def read_inputs(dataset: Dataset, spec: RunSpec, device: torch.device) -> tuple[Data, np.ndarray]:
    """What a learner is given, and the test images, which it never is."""
    dataset = replace(dataset, decoding=choose_decoding(dataset.labeled))
    if spec.protocol.mode == "scratch":
        data = read_pixels(dataset, spec.cell.size)
    else:
        embedder = _embedder(str(spec.protocol.model), spec.protocol.img_size, device, dataset.decoding)
        data = read_embeddings(dataset, embedder, np.arange(len(dataset.pool)))
    return replace(data, val=data.val[:0]), data.val


def learner_for(spec: RunSpec, config: RunConfig, data: Data, device: torch.device, monitor: Monitor) -> Learner:
    if spec.method == TAILWIND:
        return FrozenLearner(config=config.tailwind, seed=spec.seed)
    training = _training(spec, config, monitor)
    if spec.protocol.mode == "scratch":
        return ScratchLearner(training, config.model, config.views, device)
    embedder = _embedder(str(spec.protocol.model), spec.protocol.img_size, device, data.images.decoding)
    return FeatureLearner(training, embedder, config.views)


def scratch_setup(spec: RunSpec, config: RunConfig, data: Data, device: torch.device) -> Setup:
    """What the `ScratchLearner` trains."""
    source = PixelSource(data.items, device, config.views)
    return _training(spec, config).setup(source, data.labels, partial(scratch_encoder, config.model, data.items))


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
    if protocol.mode == "probe":
        _embedder(str(protocol.model), protocol.img_size, device, EMPTY)
    elif protocol.model:
        with torch.device("meta"):
            scratch_body(protocol.model)


@lru_cache(1)
def _embedder(model: str, size: int, device: torch.device, decoding: Decoding) -> Embedder:
    from tailwise.encoders.backbones import load_pretrained  # imports timm

    return Embedder(load_pretrained(model, size), device, decoding)

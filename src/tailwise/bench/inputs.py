"""A split's images as the loop takes them: pixels, or a pretrained backbone's cached features."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from tailwise.bench.corpus import Cut
from tailwise.bench.protocol import Config, Protocol, RunSpec
from tailwise.data.dataset import Dataset
from tailwise.data.store import decode_dataset
from tailwise.encoders.image import scratch_body, scratch_encoder
from tailwise.encoders.neck import Neck
from tailwise.sources.embed import Embedder
from tailwise.sources.features import FeatureSource
from tailwise.sources.pixels import PixelSource
from tailwise.training.trainer import Setup


@dataclass(frozen=True)
class Inputs:
    dataset: Dataset  # without the images that turned out to be damaged
    rows: dict[str, np.ndarray]
    store: np.ndarray  # the labeled rows, then the pool
    test: np.ndarray
    device: torch.device

    def setup(self, config: Config, seed: int) -> Setup:
        pretrained = self.store.ndim == 2
        source = (FeatureSource if pretrained else PixelSource)(self.store, self.device, config.views)

        def make_encoder() -> nn.Module:
            if isinstance(source, FeatureSource):
                return Neck(source.sample)
            return scratch_encoder(config.model, self.store)

        return Setup(
            source=source,
            labels=self.dataset.labels,
            num_classes=len(self.dataset.classes),
            make_encoder=make_encoder,
            parts=config.parts,
            recipe=config.recipe,
            engine=config.engine,
            seed=seed,
            pretrained=pretrained,
        )


def prepare(cut: Cut, spec: RunSpec, device: torch.device) -> Inputs:
    if spec.protocol.mode == "scratch":
        dataset, store, test = decode_dataset(cut.dataset, spec.cell.size)
        assert test is not None
        return Inputs(dataset, cut.rows, store, test, device)
    embedder = _embedder(str(spec.protocol.model), spec.protocol.img_size, device)
    _, features, errors = embedder.collect(cut.dataset.images, "Embedding")
    dataset = cut.dataset.without({row: error for row, error in enumerate(errors) if error})
    store, test = np.split(features[[not error for error in errors]], [len(dataset.labeled) + len(dataset.pool)])
    return Inputs(dataset, cut.rows, store, test, device)


def require_model(protocol: Protocol, device: torch.device) -> None:
    """Refuse an unknown network, or weights that cannot be had, before the first run."""
    if protocol.mode == "probe":
        _embedder(str(protocol.model), protocol.img_size, device)
    elif protocol.model:
        with torch.device("meta"):
            scratch_body(protocol.model)


@lru_cache(1)
def _embedder(model: str, size: int, device: torch.device) -> Embedder:
    from tailwise.encoders.backbones import load_pretrained  # imports timm

    return Embedder(load_pretrained(model, size), device)

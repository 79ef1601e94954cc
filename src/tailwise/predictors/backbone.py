"""A linear head on a pretrained backbone, whose embeddings are cached."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from tailwise.data.catalog import Catalog
from tailwise.encoders.image import ImageEncoder
from tailwise.encoders.pretrained import Pretrained
from tailwise.encoders.traced import TracedNetwork
from tailwise.predictors.base import Network, Predictor
from tailwise.sources.embed import Embedder


class BackbonePredictor(Predictor):
    kind = "backbone"

    @classmethod
    def of(cls, embedder: Embedder, head: nn.Linear, classes: list[str]) -> "BackbonePredictor":
        body = embedder.encoder
        network = Network(ImageEncoder(body, body.mean, body.std), head)
        return cls(classes, network, body.spec, body.size, embedder.decoding, embedder.device)

    @staticmethod
    def build_body(architecture: dict[str, Any]) -> nn.Module:
        return Pretrained(architecture, TracedNetwork(architecture["graph"]) if "graph" in architecture else None)

    def encode(self, catalog: Catalog) -> Iterator[tuple[np.ndarray, np.ndarray, list[str]]]:
        return self.embedder.stream(catalog)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.network.encoder.body, self.device, self.decoding)

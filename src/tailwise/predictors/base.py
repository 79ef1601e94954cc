"""The interface of every saved model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.data.catalog import Catalog
from tailwise.data.decoding import Decoding
from tailwise.encoders.image import ImageEncoder, mirror_mean
from tailwise.stats.held_out import Provenance
from tailwise.stats.outliers import OutlierDetector


class Network(nn.Module):
    """uint8 pixels to logits for equally likely classes, before calibration."""

    def __init__(self, encoder: ImageEncoder, head: nn.Linear, mirrors: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.mirrors = mirrors

    def features(self, pixels: Tensor) -> Tensor:
        return mirror_mean(self.encoder, pixels) if self.mirrors else self.encoder(pixels)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))


class Scores(NamedTuple):
    """Consecutive rows of a catalog. The arrays mean nothing where there is an error."""

    rows: np.ndarray
    features: np.ndarray
    logits: np.ndarray  # calibrated, for equally likely classes
    outlier_scores: np.ndarray  # above 1 for an image unlike anything labeled
    errors: list[str]

    @classmethod
    def concat(cls, parts: Sequence["Scores"]) -> "Scores":
        *arrays, errors = zip(*parts, strict=True)
        rows, features, logits, outlier_scores = map(np.concatenate, arrays)
        return cls(rows, features, logits, outlier_scores, [error for part in errors for error in part])


@dataclass(eq=False)
class Predictor(ABC):
    kind: ClassVar[str]  # its name in model.json

    classes: list[str]
    network: Network
    architecture: Any  # what `build_body` takes
    size: int
    decoding: Decoding
    device: torch.device
    temperature: float = 1.0
    calibrated_on: Provenance | None = None
    detector: OutlierDetector | None = None
    collapse: str = ""  # the fit's warning, if training ruined the model
    checksum: str = ""  # of the weights file, once there is one

    def __post_init__(self) -> None:
        self.network.to(self.device).eval().requires_grad_(False)

    @staticmethod
    @abstractmethod
    def build_body(architecture: Any) -> nn.Module:
        """The encoder's network, awaiting its weights."""

    @abstractmethod
    def encode(self, catalog: Catalog) -> Iterator[tuple[np.ndarray, np.ndarray, list[str]]]:
        """Rows, features and errors, a batch at a time."""

    def module(self) -> nn.Module:
        """The whole model, from uint8 pixels to logits before calibration."""
        return self.network

    def thorough(self) -> "Predictor":
        """The same model, with every image going through all of it."""
        return self

    def scores(self, catalog: Catalog, sample: int = 0) -> Iterator[Scores]:
        """Every row in order, a batch at a time. A cascade gives the features of only a random `sample` or so."""
        for rows, features, errors in self.encode(catalog):
            logits = self.network.head(torch.from_numpy(features).to(self.device)) / self.temperature
            outlier_scores = self.detector.scores(features) if self.detector else np.zeros(len(rows), np.float32)
            yield Scores(rows, features, logits.cpu().numpy(), outlier_scores, errors)

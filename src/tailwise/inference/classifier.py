"""A trained classifier on disk: weights in safetensors, and class names and preprocessing in JSON."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from tailwise.core.devices import autocast, compute_dtype, inference_batch
from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path, read_json, write_json
from tailwise.data.catalog import Catalog
from tailwise.data.decode import decode_batches
from tailwise.data.pixels import SCALING_RULE
from tailwise.encoders.image import ImageEncoder, scratch_body
from tailwise.encoders.pretrained import Pretrained
from tailwise.inference.network import Network
from tailwise.sources.embed import Embedder

if TYPE_CHECKING:
    from tailwise.training.trainer import Trainer

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
VERSION = 1
RESIZE = "the whole upright frame, as 8-bit RGB, resized to size x size with Pillow's bicubic filter"


class Scored(NamedTuple):
    """Consecutive rows of a catalog. Features and logits mean nothing where there is an error."""

    rows: np.ndarray
    features: np.ndarray
    logits: np.ndarray
    errors: list[str]


class Classifier:
    def __init__(
        self, classes: list[str], size: int, network: Network, architecture: str | dict[str, Any], device: torch.device
    ) -> None:
        """`architecture` is the name of a from-scratch network, or a pretrained encoder's `spec`."""
        self.classes, self.size, self.architecture, self.device = list(classes), size, architecture, device
        self.network = network.to(device).eval().requires_grad_(False)
        self.checksum = ""  # of the saved weights

    @classmethod
    def trained(cls, trainer: "Trainer", classes: list[str], name: str) -> "Classifier":
        """What a run from scratch ends with. `name` is its network's."""
        network = Network(cast(ImageEncoder, trainer.learner.average.encoder), trainer.final_head(), trainer.mirrors)
        return cls(classes, trainer.source.items.shape[1], network, name, trainer.device)

    def scores(self, catalog: Catalog) -> Iterator[Scored]:
        """Every row in order, a batch at a time."""
        head = self.network.head
        for rows, features, errors in self._features(catalog):
            logits = head(torch.from_numpy(features).to(self.device))
            yield Scored(rows, features, logits.cpu().numpy(), errors)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.network.encoder.body, self.device)

    def _features(self, catalog: Catalog) -> Iterator[tuple[np.ndarray, np.ndarray, list[str]]]:
        if not isinstance(self.architecture, str):
            yield from self._embedder.stream(catalog)
            return
        batch_size, dtype = inference_batch(self.device, 3 * self.size**2), compute_dtype(self.device)
        for rows, pixels, errors, _ in decode_batches(catalog, self.size, batch_size):
            with autocast(self.device, dtype):
                features = self.network.features(torch.from_numpy(pixels).to(self.device))
            yield rows, features.cpu().numpy(), errors

    def save(self, folder: Path) -> None:
        encoder = self.network.encoder
        weights = save({name: value.cpu().contiguous() for name, value in self.network.state_dict().items()})
        self.checksum = hashlib.sha256(weights).hexdigest()
        with atomic_path(folder / WEIGHTS) as partial:
            partial.write_bytes(weights)
        preprocessing = {
            "size": self.size,
            "resize": RESIZE,
            "deep_pixels": SCALING_RULE,
            "mean": encoder.mean.tolist(),
            "std": encoder.std.tolist(),
            "mirror_mean": self.network.mirrors,
        }
        description = {"classes": self.classes, "architecture": self.architecture, "preprocessing": preprocessing}
        write_json(folder / DESCRIPTION, {"version": VERSION, "sha256": self.checksum, **description})

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Classifier":
        if not (folder / DESCRIPTION).is_file():
            raise UserError(f"{folder} holds no trained model. If a fit there was cut short, repeat it with --resume.")
        try:
            saved = read_json(folder / DESCRIPTION)
            if saved["version"] > VERSION:
                raise UserError(f"The model in {folder} was saved by a newer tailwise. Upgrade to open it.")
            classes, architecture, preprocessing = saved["classes"], saved["architecture"], saved["preprocessing"]
            with torch.random.fork_rng(devices=[]):
                encoder = ImageEncoder(_body(architecture), preprocessing["mean"], preprocessing["std"])
                network = Network(
                    encoder, nn.Linear(encoder.width, len(classes)), preprocessing.get("mirror_mean", False)
                )
            with (folder / WEIGHTS).open("rb") as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()
            if saved.get("sha256", checksum) != checksum:
                raise ValueError(f"{WEIGHTS} is not the file that was saved. Copy it again.")
            network.load_state_dict(load_file(folder / WEIGHTS))
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise UserError(f"The model in {folder} is damaged or incomplete: {str(error)[:200]}") from error
        classifier = cls(classes, preprocessing["size"], network, architecture, device)
        classifier.checksum = checksum
        return classifier


def _body(architecture: str | dict[str, Any]) -> nn.Module:
    if isinstance(architecture, str):
        return scratch_body(architecture).to(memory_format=torch.channels_last)
    return Pretrained(architecture)

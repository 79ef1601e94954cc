"""The collection's embeddings, which fill in while the page is in use."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from tailwise.core.errors import UserError
from tailwise.data.catalog import Catalog
from tailwise.data.choose import choose_decoding
from tailwise.data.decode import content_keys, first_copies
from tailwise.encoders.pretrained import SMALL
from tailwise.sources.embed import Embedder
from tailwise.stats.strata import fixed_sample, interleave_classes

USUAL_SIZE = 168  # pixels; a fit of a large pool on a CPU picks it too, and then finds these in the cache
DECODING_SAMPLE = 256  # images that set the scale of deep files; reading them all, as `fit` does, is too slow
FIRST_BATCH, LARGEST_BATCH = 64, 4096
BATCH_SECONDS = 2.0  # each batch is hashed before any of it is embedded, so it grows only while that is quick


def load_embedder(
    catalog: Catalog, device: torch.device, model: str | Path | None, size: int | None, channels: Sequence[int] | None
) -> Embedder:
    from tailwise.encoders.backbones import find_backbone  # imports timm

    decoding = choose_decoding(catalog.take(fixed_sample(len(catalog), DECODING_SAMPLE)), channels)
    backbone = find_backbone(str(model or SMALL))
    size = size or (USUAL_SIZE if "dinov2" in backbone.architecture else backbone.native_size)
    return Embedder(backbone.load(size), device, decoding)


def reading_order(labels: np.ndarray) -> np.ndarray:
    """Any start of it is a fair sample of the unlabeled images, and has some labels of every class."""
    labeled, others = np.flatnonzero(labels >= 0), np.random.default_rng(0).permutation(np.flatnonzero(labels < 0))
    turns = np.r_[np.arange(len(labeled)), np.arange(len(others))]
    return np.r_[labeled[interleave_classes(labels[labeled])], others][np.argsort(turns, kind="stable")]


class Embeddings:
    def __init__(self, size: int, width: int, in_thirds: bool = False) -> None:
        self.in_thirds = in_thirds  # as in `Data`
        self.features = np.zeros((size, width), np.float16)
        self.keys = np.zeros(size, np.uint64)
        self.ready = np.zeros(size, bool)
        self.errors: dict[int, str] = {}
        self.done = 0  # images that are ready or unreadable

    @property
    def complete(self) -> bool:
        return self.done == len(self.ready)

    def fill(self, embedder: Embedder, catalog: Catalog, order: np.ndarray) -> Iterator[None]:
        """Yields whenever more images are done, so that the caller can stop."""
        size = FIRST_BATCH
        while self.done < len(order):
            images, started = order[self.done : self.done + size], time.monotonic()
            batch = catalog.take(images)
            self.keys[images] = content_keys(batch)
            for rows, features, errors in embedder.stream(batch):
                self.add(images[rows], features, errors)
                yield
            quick = time.monotonic() - started < BATCH_SECONDS
            size = min(2 * size, LARGEST_BATCH) if quick else max(size // 2, FIRST_BATCH)
        self.require_readable(catalog)

    def require_readable(self, catalog: Catalog) -> None:
        if not self.ready.any():
            raise UserError(f"None of the images can be read. The first is {catalog.where(0)}: {self.errors[0]}.")

    def add(self, images: np.ndarray, features: np.ndarray, errors: Sequence[str]) -> None:
        self.features[images] = features
        self.errors = self.errors | {image: why for image, why in zip(images.tolist(), errors, strict=True) if why}
        self.ready[images] = [not why for why in errors]
        self.done += len(images)

    def distinct(self, preferred: np.ndarray) -> np.ndarray:
        """Whether an image is ready, and stands for its exact copies. One of the `preferred` does, if there is one."""
        ready, found = self.ready.copy(), np.zeros(len(self.ready), bool)
        images = np.r_[np.flatnonzero(ready & preferred), np.flatnonzero(ready & ~preferred)]
        found[images] = first_copies(self.keys[images]) == np.arange(len(images))
        return found

    def chunks(self, images: np.ndarray) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """The images' float32 features, a few thousand at a time. Torch converts them ten times as fast as NumPy."""
        for start in range(0, len(images), LARGEST_BATCH):
            part = images[start : start + LARGEST_BATCH]
            yield part, torch.from_numpy(self.features[part]).float()

"""From files to embeddings, computing only what the cache lacks."""

import hashlib
import math
import time
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from tailwise.core.progress import progress
from tailwise.data.catalog import Catalog
from tailwise.data.decode import UNREADABLE, content_keys, decode_batches
from tailwise.data.pixels import DECODING_VERSION
from tailwise.encoders.engine import Engine
from tailwise.encoders.pretrained import Pretrained
from tailwise.sources.cache import EmbeddingCache


_WINDOW = 4096  # rows looked up at once
_SAVE_EVERY = 5.0  # seconds of work that a kill can lose


class Embedded(NamedTuple):
    rows: np.ndarray  # consecutive rows of the catalog
    features: np.ndarray  # [rows, width]; zero where there is an error
    errors: list[str]  # "" where the image is fine


class Embedder:
    def __init__(self, encoder: Pretrained, device: torch.device) -> None:
        self.encoder = encoder
        self.engine = Engine(encoder, device)
        self.computed = 0  # images that were not in the cache

    @cached_property
    def cache(self) -> EmbeddingCache:
        identity = f"{self.encoder.fingerprint()} {self.engine.name} {DECODING_VERSION}"
        return EmbeddingCache(hashlib.sha256(identity.encode()).digest()[:12], self.encoder.width)

    def stream(self, catalog: Catalog) -> Iterator[Embedded]:
        """Every row in order, as float32. Values pass through float16, so a cached image gives the same as a new one."""
        for start in range(0, len(catalog), _WINDOW):
            window = catalog.take(np.arange(start, min(start + _WINDOW, len(catalog))))
            for rows, features, errors in self._fill(window):
                yield Embedded(rows + start, features.astype(np.float32), errors)

    def collect(self, catalog: Catalog, description: str, deadline: float = math.inf) -> Embedded:
        """All rows as float16, or those that are done when `time.monotonic()` passes the deadline."""
        features = np.zeros((len(catalog), self.encoder.width), np.float16)
        errors: list[str] = []
        with progress(description, len(catalog)) as bar:
            for part in self.stream(catalog):
                features[part.rows] = part.features
                errors += part.errors
                bar.update(len(part.rows))
                if time.monotonic() > deadline:
                    break
        return Embedded(np.arange(len(errors)), features[: len(errors)], errors)

    def _fill(self, window: Catalog) -> Iterator[Embedded]:
        keys = content_keys(window)
        features, found = self.cache.get(keys)
        missing, errors = np.flatnonzero(~found), [""] * len(window)
        unsaved: list[int] = []
        done, saved_at = 0, time.monotonic()

        def save() -> None:
            if unsaved:
                self.cache.put(keys[unsaved], features[unsaved])
                unsaved.clear()

        try:
            for batch in decode_batches(window.take(missing), self.encoder.size, self.engine.batch_size):
                rows = missing[batch.rows]
                fresh = self.engine(batch.pixels).half().numpy()
                self.computed += len(rows)
                for row, vector, error in zip(rows, fresh, batch.errors, strict=True):
                    errors[row] = error or ("" if np.isfinite(vector).all() else "the backbone's output is not finite")
                    if not errors[row]:
                        features[row] = vector
                        unsaved.extend([row] * int(keys[row] != UNREADABLE))
                if time.monotonic() > saved_at + _SAVE_EVERY:
                    save()
                    saved_at = time.monotonic()
                yield Embedded(
                    np.arange(done, rows[-1] + 1), features[done : rows[-1] + 1], errors[done : rows[-1] + 1]
                )
                done = rows[-1] + 1
        finally:
            save()
        if done < len(window):
            yield Embedded(np.arange(done, len(window)), features[done:], errors[done:])

"""From files to embeddings, computing only what the cache lacks."""

import hashlib
import math
import time
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from tailwise.core import ranks
from tailwise.core.progress import progress
from tailwise.data.catalog import Catalog
from tailwise.data.decode import Decoder, content_keys, decode_batches
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.data.pixels import DECODING_VERSION
from tailwise.encoders.engine import InferenceEngine
from tailwise.encoders.pretrained import Pretrained
from tailwise.sources.cache import EmbeddingCache

_WINDOW = 4096  # rows looked up at once
_SAVE_EVERY = 5.0  # seconds of work that a kill can lose


class Embedded(NamedTuple):
    rows: np.ndarray  # consecutive rows of the catalog
    features: np.ndarray  # [rows, width]; zero where there is an error
    errors: list[str]  # "" where the image is fine


class Embedder:
    def __init__(self, encoder: Pretrained, device: torch.device, decoding: Decoding = EMPTY) -> None:
        self.encoder, self.device, self.decoding = encoder, device, decoding
        self.engine = InferenceEngine(encoder, device)
        self.decode: Decoder = decode_batches
        self.computed = 0  # images that were not in the cache

    @cached_property
    def cache(self) -> EmbeddingCache:
        identity = f"{self.encoder.fingerprint()} {self.engine.name} {DECODING_VERSION} {self.decoding}"
        return EmbeddingCache(hashlib.sha256(identity.encode()).digest()[:12], self.encoder.width)

    def stream(self, catalog: Catalog) -> Iterator[Embedded]:
        """Every row in order, as float32 that went through float16: a cached image gives the same as a new one."""
        for start in range(0, len(catalog), _WINDOW):
            window = catalog.take(np.arange(start, min(start + _WINDOW, len(catalog))))
            for rows, features, errors in self._fill(window):
                yield Embedded(rows + start, features.astype(np.float32), errors)

    def collect(self, catalog: Catalog, description: str, deadline: float = math.inf, least: int = 0) -> Embedded:
        """All rows as float16, or the first ones, `least` or more, if `time.monotonic()` passes the deadline.

        Under torchrun each process embeds its share, and reads the others' from the cache.
        """
        if ranks.count() == 1:
            return self._collect(catalog, description, deadline, least)
        share = catalog.take(np.arange(ranks.rank(), len(catalog), ranks.count()))
        done = len(self._collect(share, description, deadline, math.ceil(least / ranks.count())).rows)
        (left,) = ranks.highest(0 if done == len(share) else len(catalog) - done * ranks.count())
        return self._collect(catalog.take(np.arange(len(catalog) - left)), description, math.inf, 0)

    def cached(self, catalog: Catalog) -> np.ndarray:
        """Which rows would cost nothing."""
        return self.cache.get(content_keys(catalog))[1]

    def _collect(self, catalog: Catalog, description: str, deadline: float, least: int) -> Embedded:
        features = np.zeros((len(catalog), self.encoder.width), np.float16)
        errors: list[str] = []
        with progress(description, len(catalog)) as bar:
            for part in self.stream(catalog):
                features[part.rows] = part.features
                errors += part.errors
                bar.update(len(part.rows))
                if len(errors) >= least and time.monotonic() > deadline:
                    break
        return Embedded(np.arange(len(errors)), features[: len(errors)], errors)

    def _fill(self, window: Catalog) -> Iterator[Embedded]:
        keys = content_keys(window).copy()
        features, found = self.cache.get(keys)
        missing, errors = np.flatnonzero(~found), [""] * len(window)
        unsaved: list[int] = []
        done, saved_at = 0, time.monotonic()

        def save() -> None:
            if unsaved:
                self.cache.put(keys[unsaved], features[unsaved])
                unsaved.clear()

        try:
            for batch in self.decode(window.take(missing), self.encoder.size, self.engine.batch_size, self.decoding):
                rows = missing[batch.rows]
                keys[rows] = batch.keys  # a file may have been replaced since it was looked up
                fresh = self.engine(batch.pixels).half().numpy()
                self.computed += len(rows)
                for row, vector, error in zip(rows, fresh, batch.errors, strict=True):
                    errors[row] = error or ("" if np.isfinite(vector).all() else "the backbone's output is not finite")
                    if not errors[row]:
                        features[row] = vector
                        unsaved.append(row)
                if time.monotonic() > saved_at + _SAVE_EVERY:
                    save()
                    saved_at = time.monotonic()
                start, done = done, rows[-1] + 1
                yield Embedded(np.arange(start, done), features[start:done], errors[start:done])
        finally:
            save()
        if done < len(window):
            yield Embedded(np.arange(done, len(window)), features[done:], errors[done:])

"""A small network that was trained from scratch. Running it costs less than looking its features up."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from tailwise.core.devices import autocast, compute_dtype, inference_batch
from tailwise.data.catalog import Catalog
from tailwise.data.decode import decode_batches
from tailwise.encoders.image import scratch_body
from tailwise.encoders.traced import TracedNetwork
from tailwise.predictors.base import Predictor


class NetworkPredictor(Predictor):
    kind = "network"

    @staticmethod
    def build_body(architecture: str | dict[str, Any]) -> nn.Module:
        """A built-in network's name, timm's `name` with its image `size`, or the `graph` of a caller's own."""
        if isinstance(architecture, str):
            return scratch_body(architecture).to(memory_format=torch.channels_last)
        if "graph" in architecture:
            return TracedNetwork(architecture["graph"])
        return scratch_body(architecture["name"], architecture["size"])

    def encode(self, catalog: Catalog) -> Iterator[tuple[np.ndarray, np.ndarray, list[str]]]:
        batch_size, dtype = inference_batch(self.device, 3 * self.size**2), compute_dtype(self.device)
        for batch in decode_batches(catalog, self.size, batch_size, self.decoding):
            with autocast(self.device, dtype):
                features = self.network.features(torch.from_numpy(batch.pixels).to(self.device))
            yield batch.rows, features.cpu().numpy(), batch.errors

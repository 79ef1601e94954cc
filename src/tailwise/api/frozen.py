"""The first stage of the probe and tune modes: a job's images through the frozen backbone."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from tailwise.analysis.evidence import POOL_SAMPLE, Outputs
from tailwise.core.progress import log
from tailwise.core.strata import in_turns
from tailwise.data.dataset import Dataset
from tailwise.encoders.image import ImageEncoder
from tailwise.encoders.pretrained import Pretrained
from tailwise.inference.classifier import Classifier
from tailwise.inference.network import Network
from tailwise.probe.heads import Head
from tailwise.sources.embed import Embedder

OUT_OF_TIME = "not used: the time limit ran out before it was embedded"
LEAST_PER_CLASS = 2  # labels that are embedded whatever the clock says


@dataclass(frozen=True)
class Embeddings:
    dataset: Dataset  # without the images that are damaged
    labeled: np.ndarray
    val: np.ndarray
    pool: np.ndarray
    pool_rows: np.ndarray  # of `dataset.pool`: a random sample, in random order

    @property
    def groups(self) -> np.ndarray:
        return self.dataset.labeled.group_numbers()

    @property
    def chosen(self) -> np.ndarray:
        return np.array(self.dataset.labeled.chosen, bool)

    def outputs(self, head: Head) -> dict[str, Outputs]:
        """The `val` and `pool` of `build_evidence`."""
        order = np.argsort(self.pool_rows[:POOL_SAMPLE])
        pool, val = self.pool[order], self.val.astype(np.float32)
        return {"val": Outputs(val, head.logits(val)), "pool": Outputs(pool, head.logits(pool), self.pool_rows[order])}


def embed_dataset(
    dataset: Dataset, embedder: Embedder, pool_rows: np.ndarray, deadline: float = math.inf
) -> Embeddings:
    """Validation images, then labels from the rarest classes up, then `pool_rows`, until the deadline."""
    labels, first_val = dataset.labels, len(dataset.labels) + len(dataset.pool)
    least = len(dataset.val_labels) + int(np.minimum(np.bincount(labels), LEAST_PER_CLASS).sum())
    order = np.concatenate([first_val + np.arange(len(dataset.val_labels)), in_turns(labels), len(labels) + pool_rows])
    done = embedder.collect(dataset.images.take(order), "Embedding", deadline, least)
    rows, late = order[: len(done.rows)], order[len(done.rows) :]
    damaged = {int(row): error for row, error in zip(rows, done.errors, strict=True) if error}
    survivors = np.setdiff1d(np.arange(first_val + len(dataset.val_labels)), list(damaged))
    dataset = dataset.without(damaged)

    # Rows now count the images that are left.
    whole = np.array([not error for error in done.errors], bool)
    rows, features, late = (
        np.searchsorted(survivors, rows[whole]),
        done.features[whole],
        np.searchsorted(survivors, late),
    )
    first_pool, first_val = len(dataset.labels), len(dataset.labels) + len(dataset.pool)
    in_pool = (rows >= first_pool) & (rows < first_val)
    labeled, val = (features[part][np.argsort(rows[part])] for part in (rows < first_pool, rows >= first_val))
    if len(late):
        log.warning("The time limit left %d of the planned images unembedded.", len(late))
        dataset = _without_labels(dataset, late[late < first_pool])
    return Embeddings(dataset, labeled, val, features[in_pool], rows[in_pool] - first_pool)


def linear_layer(head: Head) -> nn.Linear:
    layer = nn.Linear(head.weight.shape[1], len(head.weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(torch.tensor(head.weight)), nn.Parameter(torch.tensor(head.bias))
    return layer


def classifier_of(encoder: Pretrained, head: Head, classes: list[str], device: torch.device) -> Classifier:
    network = Network(ImageEncoder(encoder, encoder.mean, encoder.std), linear_layer(head))
    return Classifier(classes, encoder.size, network, encoder.spec, device)


def _without_labels(dataset: Dataset, rows: np.ndarray) -> Dataset:
    if not len(rows):
        return dataset
    kept = np.setdiff1d(np.arange(len(dataset.labels)), rows)
    skipped = [(dataset.labeled.where(row), OUT_OF_TIME) for row in rows]
    dataset = replace(
        dataset, labeled=dataset.labeled.take(kept), labels=dataset.labels[kept], skipped=dataset.skipped + skipped
    )
    dataset.require_usable(skipped)
    return dataset

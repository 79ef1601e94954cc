"""Reading a data set's images into memory: as pixels, or through a pretrained backbone."""

import math
from dataclasses import replace

import numpy as np

from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.data.decode import Decoder, decode_batches
from tailwise.data.store import decode_dataset
from tailwise.learners.base import Data
from tailwise.sources.embed import Embedder
from tailwise.stats.splits import Labels
from tailwise.stats.strata import interleave_classes

OUT_OF_TIME = "not used: the time limit ran out before it was embedded"
LEAST_PER_CLASS = 2  # labels that are embedded whatever the clock says


def labels_of(dataset: Dataset, *, val: bool = False) -> Labels:
    catalog, classes = (dataset.val or Catalog(), dataset.val_labels) if val else (dataset.labeled, dataset.labels)
    return Labels.of(classes, catalog.group_numbers(), np.array(catalog.active), len(dataset.classes))


def read_pixels(dataset: Dataset, size: int, decode: Decoder = decode_batches) -> Data:
    dataset, items, val = decode_dataset(dataset, size, decode)
    return Data(items, labels_of(dataset), items[:0] if val is None else val, dataset)


def read_embeddings(dataset: Dataset, embedder: Embedder, pool_rows: np.ndarray, deadline: float = math.inf) -> Data:
    """Validation images, then labels from the rarest classes up, then `pool_rows`, until the deadline."""
    labeled, pool, val = np.split(np.arange(len(dataset.images)), np.cumsum([len(dataset.labels), len(dataset.pool)]))
    least = len(val) + int(np.minimum(np.bincount(dataset.labels), LEAST_PER_CLASS).sum())
    order = np.concatenate([val, interleave_classes(dataset.labels), pool[pool_rows]])
    _, features, errors = embedder.collect(dataset.images.take(order), "Embedding", deadline, least)
    done, late = np.split(order, [len(errors)])
    damaged = {row: error for row, error in zip(done.tolist(), errors, strict=True) if error}
    place = np.full(len(labeled) + len(pool) + len(val), -1)  # of each image in `features`
    place[done] = [-1 if error else index for index, error in enumerate(errors)]

    whole_labeled, whole_pool = (np.setdiff1d(rows, list(damaged)) for rows in (labeled, pool))
    dataset = dataset.without(damaged)
    if len(late):
        log.warning("The time limit left %d of the planned images unembedded.", len(late))
        dataset = _without_labels(dataset, place[whole_labeled] < 0)
    labeled, pool, val = (rows[place[rows] >= 0] for rows in (labeled, pool[pool_rows], val))
    items = features[place[np.r_[labeled, pool]]]
    pool_rows = np.searchsorted(whole_pool, pool)
    return Data(items, labels_of(dataset), features[place[val]], dataset, pool_rows, bool(embedder.encoder.middle))


def _without_labels(dataset: Dataset, late: np.ndarray) -> Dataset:
    skipped = [(dataset.labeled.where(row), OUT_OF_TIME) for row in np.flatnonzero(late).tolist()]
    dataset = replace(
        dataset, labeled=dataset.labeled.take(~late), labels=dataset.labels[~late], skipped=dataset.skipped + skipped
    )
    dataset.require_usable(skipped)
    return dataset

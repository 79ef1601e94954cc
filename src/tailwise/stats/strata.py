"""Taking samples of rows, most of them class by class."""

import numpy as np

POOL_SAMPLE = 50_000  # images that are enough to describe any pool


def rank_in_class(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's place among the rows of its class, from 0 for the lowest key."""
    order, places = np.lexsort((keys, labels)), np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


def lowest_in_class(labels: np.ndarray, keys: np.ndarray, share: float) -> np.ndarray:
    """Whether each row is among the `share` of its class with the lowest keys."""
    return rank_in_class(labels, keys) < share * np.bincount(labels)[labels]


def interleave_classes(labels: np.ndarray) -> np.ndarray:
    """All rows in a fixed random order in which the classes take turns."""
    return np.lexsort((labels, rank_in_class(labels, np.random.default_rng(0).random(len(labels)))))


def stratified_sample(labels: np.ndarray, size: int) -> np.ndarray:
    """At most `size` rows, thinning the largest classes first."""
    return np.sort(interleave_classes(labels)[:size])


def fixed_sample(size: int, most: int = POOL_SAMPLE) -> np.ndarray:
    """All of `size` rows, or the same random `most` of them each time."""
    return np.arange(size) if size <= most else np.sort(np.random.default_rng(0).choice(size, most, replace=False))

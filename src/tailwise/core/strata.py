"""Taking rows class by class."""

import numpy as np


def rank_in_class(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's place among the rows of its class, from 0 for the lowest key."""
    order, places = np.lexsort((keys, labels)), np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


def in_turns(labels: np.ndarray) -> np.ndarray:
    """All rows in a fixed random order in which the classes take turns."""
    return np.lexsort((labels, rank_in_class(labels, np.random.default_rng(0).random(len(labels)))))


def even_sample(labels: np.ndarray, size: int) -> np.ndarray:
    """At most `size` rows, thinning the largest classes first."""
    return np.sort(in_turns(labels)[:size])

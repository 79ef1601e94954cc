"""The shared sets as tasks over stored embeddings, split exactly as `make_task` splits the images."""

import runpy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

FOREIGN = {"cifar10": "clothing", "cifar100": "plankton", "plankton": "cifar100-test", "clothing": "cifar100-test"}
STRESSES = ("foreign", "missing", "dominant")


@dataclass(frozen=True)
class EmbeddedTask:
    labeled: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    pool: np.ndarray
    pool_labels: np.ndarray  # for scoring only; -1 for a foreign image
    test: np.ndarray
    test_labels: np.ndarray

    def score(self, predictions: np.ndarray) -> float:
        """Balanced test accuracy, in percent."""
        right = np.bincount(self.test_labels, predictions == self.test_labels)
        return float(100 * np.mean(right / np.bincount(self.test_labels)))

    def with_pool(self, rows: np.ndarray | slice) -> "EmbeddedTask":
        return replace(self, pool=self.pool[rows], pool_labels=self.pool_labels[rows])


@cache
def _column(data: Path, name: str, column: str) -> np.ndarray:
    return np.unique(
        pq.read_table(data / f"{name}.parquet", columns=[column])[column].to_pylist(), return_inverse=True
    )[1]


def load_task(data: Path, pattern: str, name: str, shape: str, seed: int) -> EmbeddedTask:
    """`pattern` names the .npy file of a set's embeddings, with {} for the set. The pool comes in random order.

    Beyond `make_task`'s shapes: a third of the pool from another set (foreign), the third largest class left out of the
    pool (missing), and the pool's largest class made 95% of it (dominant).
    """
    splits, random = runpy.run_path(str(data / "make_task")), np.random.default_rng(seed)
    natural, base = name in splits["NATURAL"], "consistent" if shape in STRESSES else shape
    train, held = (name, name) if natural else (f"{name}-train", f"{name}-test")
    labels, test_labels = _column(data, train, "label"), _column(data, held, "label")
    if natural:
        labeled, pool, test = splits["natural_split"](labels, base, random)
    else:
        labeled, pool = splits["benchmark_split"](name, labels, base, random)
        test = np.arange(len(test_labels))
    pool = random.permutation(pool)
    features = np.load(pattern.format(train), mmap_mode="r")
    task = EmbeddedTask(
        labeled=features[labeled],
        labels=labels[labeled],
        groups=_column(data, train, "group")[labeled] if name == "clothing" else None,
        pool=features[pool],
        pool_labels=labels[pool],
        test=np.load(pattern.format(held), mmap_mode="r")[test],
        test_labels=test_labels[test],
    )
    ranked = np.argsort(-np.bincount(task.pool_labels), kind="stable")
    if shape == "missing":
        return task.with_pool(task.pool_labels != ranked[2])
    if shape == "dominant":
        largest = task.pool_labels == ranked[0]
        return task.with_pool(largest | (np.cumsum(~largest) <= largest.sum() / 19))
    if shape == "foreign":
        others = np.load(pattern.format(FOREIGN[name]), mmap_mode="r")
        count = min(len(others), len(pool) // 2)
        task = task.with_pool(slice(2 * count))
        mixed = np.concatenate([task.pool, others[random.choice(len(others), count, replace=False)]])
        task = replace(task, pool=mixed, pool_labels=np.concatenate([task.pool_labels, np.full(count, -1)]))
        return task.with_pool(random.permutation(len(mixed)))
    return task

"""Cutting a labeled set into a long-tailed labeled part and a pool of a chosen shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailwise.core.errors import UserError

SHAPES = ("consistent", "uniform", "reversed", "middle", "head-tail", "shuffled")


class LabeledAndPool(NamedTuple):
    """Rows of the set that was cut, class by class. The two share no row."""

    labeled: np.ndarray
    pool: np.ndarray


def long_tail(largest: int, classes: int, ratio: float) -> np.ndarray:
    """Counts that fall geometrically from `largest` to `largest / ratio`, rounded down. Under 1, they rise."""
    if ratio < 1:
        return long_tail(largest, classes, 1 / ratio)[::-1]
    # The margin keeps a count that is whole on paper, such as 500 / 100, from rounding down to the next.
    return (largest * float(ratio) ** -np.linspace(0, 1, classes) + 1e-9).astype(np.int64)


def pool_counts(shape: str, tail: np.ndarray, shuffle: np.ndarray) -> np.ndarray:
    """A long tail's counts, rearranged over classes that run from the labeled head to the labeled tail."""
    even_falling, odd_rising = tail[::2][::-1], tail[1::2]
    shapes = {
        "consistent": tail,
        "uniform": np.full_like(tail, tail.max()),
        "reversed": tail[::-1],
        "middle": np.concatenate([even_falling, odd_rising]),
        "head-tail": np.concatenate([odd_rising, even_falling]),
        "shuffled": tail[shuffle],
    }
    if shape not in shapes:
        raise UserError(f"Unknown pool shape {shape!r}. Use one of {', '.join(SHAPES)}.")
    return shapes[shape]


def long_tail_split(
    labels: np.ndarray,
    *,
    n1: int,
    ratio: float,
    m1: int = 0,
    pool: str = "consistent",
    pool_ratio: float | None = None,
    seed: int | None = 0,
    classes: Sequence[str] | None = None,
    ranked_by: np.ndarray | None = None,
) -> LabeledAndPool:
    """Label `n1` images of the head class down to `n1 / ratio`, and draw a pool whose largest class has `m1`.

    `labels` index the classes, which are ranked by size, or `ranked_by`, and then by index. `pool_ratio` defaults to
    `ratio`. With no seed, each class gives its first rows. One seed gives one labeled set, whatever the pool.
    """
    sizes = np.bincount(labels, minlength=len(classes or ()))
    random = np.random.default_rng(seed or 0)
    shuffle = random.permutation(len(sizes))
    by_rank = np.argsort(-(sizes if ranked_by is None else ranked_by), kind="stable").argsort()
    labeled = long_tail(n1, len(sizes), ratio)[by_rank]
    unlabeled = pool_counts(pool, long_tail(m1, len(sizes), pool_ratio or ratio), shuffle)[by_rank]
    if not labeled.all():
        raise UserError(f"With {n1} labels in the largest class and a ratio of {ratio:g}, the smallest gets none.")
    return draw(labels, labeled, unlabeled, None if seed is None else random, classes)


def draw(
    labels: np.ndarray,
    labeled: np.ndarray,
    pool: np.ndarray,
    random: np.random.Generator | None,
    classes: Sequence[str] | None = None,
) -> LabeledAndPool:
    """Take the given number of labeled and pool rows from each class, at random or in file order."""
    labeled_rows, pool_rows = [], []
    for label, (first, second) in enumerate(zip(labeled, pool, strict=True)):
        rows = np.flatnonzero(labels == label)
        if len(rows) < first + second:
            raise UserError(
                f"Class {classes[label] if classes else label} has {len(rows)} images, but this split needs {first} "
                f"labeled and {second} in the pool. Ask for fewer, or for another ratio."
            )
        rows = rows if random is None else random.permutation(rows)
        labeled_rows.append(rows[:first])
        pool_rows.append(rows[first : first + second])
    return LabeledAndPool(np.concatenate(labeled_rows), np.concatenate(pool_rows))


def share_split(labels: np.ndarray, share: float, seed: int | None = 0) -> LabeledAndPool:
    """Label a share of every class, and one image at least. The rest is the pool."""
    sizes = np.bincount(labels)
    labeled = np.minimum(np.maximum(np.round(share * sizes).astype(np.int64), 1), sizes)
    return draw(labels, labeled, sizes - labeled, None if seed is None else np.random.default_rng(seed))

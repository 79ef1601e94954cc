import runpy

import numpy as np
import pytest

from tailwise.core.errors import UserError
from tailwise.data.splits import SHAPES, long_tail, long_tail_split, share_split

CIFAR10 = np.repeat(np.arange(10), 5000)
BASE = [4000, 2397, 1437, 861, 516, 309, 185, 111, 66, 40]


def counts(rows, labels=CIFAR10):
    return np.bincount(labels[rows]).tolist()


@pytest.mark.parametrize(
    ("largest", "classes", "ratio", "first", "total"),
    [
        (500, 10, 100, [500, 299, 179, 107, 64, 38, 23, 13, 8, 5], 1236),
        (4000, 10, 100, BASE, 9922),
        (1500, 10, 100, [1500, 899, 539, 323, 193, 116, 69, 41, 25, 15], 3720),
        (50, 100, 10, [50, 48, 47, 46, 45], 1911),
        (400, 100, 10, [400, 390, 381, 373, 364], 15651),
    ],
)
def test_published_counts(largest, classes, ratio, first, total):
    tail = long_tail(largest, classes, ratio)
    assert tail[: len(first)].tolist() == first
    assert (tail.sum(), tail[-1]) == (total, largest // ratio)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pool": "consistent"}, BASE),
        ({"pool": "uniform"}, [4000] * 10),
        ({"pool": "reversed"}, BASE[::-1]),
        ({"pool": "middle"}, [66, 185, 516, 1437, 4000, 2397, 861, 309, 111, 40]),
        ({"pool": "head-tail"}, [2397, 861, 309, 111, 40, 66, 185, 516, 1437, 4000]),
        ({"pool_ratio": 0.01}, BASE[::-1]),
        ({"pool_ratio": 1}, [4000] * 10),
    ],
)
def test_pool_shapes(options, expected):
    assert counts(long_tail_split(CIFAR10, n1=500, ratio=100, m1=4000, **options).pool) == expected


@pytest.mark.parametrize("classes", [2, 7, 10])
def test_every_shape_keeps_the_labeled_set_and_shares_no_row_with_it(classes):
    labels = np.repeat(np.arange(classes), 120)
    splits = [long_tail_split(labels, n1=20, ratio=10, m1=100, pool=shape, seed=3) for shape in SHAPES]
    for shape, split in zip(SHAPES, splits, strict=True):
        assert np.array_equal(split.labeled, splits[0].labeled)
        assert len({*split.labeled, *split.pool}) == len(split.labeled) + len(split.pool)
        if shape != "uniform":
            assert sorted(counts(split.pool, labels)) == sorted(long_tail(100, classes, 10))


def test_the_seed_redraws_and_no_seed_takes_file_order():
    first, second, plain = (long_tail_split(CIFAR10, n1=500, ratio=100, m1=4000, seed=seed) for seed in (0, 1, None))
    assert len(np.intersect1d(first.labeled, second.labeled)) < 200
    assert plain.labeled[:501].tolist() == [*range(500), 5000]
    assert plain.pool[:2].tolist() == [500, 501]


def test_the_largest_class_of_a_natural_set_is_the_head():
    labels = np.repeat([0, 1, 2], [12, 100, 40])
    split = long_tail_split(labels, n1=16, ratio=4, m1=32)
    assert (counts(split.labeled, labels), counts(split.pool, labels)) == ([4, 16, 8], [8, 32, 16])
    with pytest.raises(UserError, match="Class ant has 12 images, but this split needs 4 labeled and 32"):
        long_tail_split(labels, n1=16, ratio=4, m1=32, pool="reversed", classes=["ant", "bee", "cat"])
    with pytest.raises(UserError, match="smallest gets none"):
        long_tail_split(labels, n1=3, ratio=4)


def test_share_split():
    labels = np.repeat([0, 1, 2], [104, 26, 3])
    split = share_split(labels, 0.1)
    assert (counts(split.labeled, labels), counts(split.pool, labels)) == ([10, 3, 1], [94, 23, 2])


@pytest.mark.parametrize("pool", ["consistent", "uniform", "reversed", "shuffled"])
def test_same_rows_as_the_reference_script(shared, pool):
    reference = runpy.run_path(str(shared / "data" / "make_task"))["benchmark_split"]
    expected = reference("cifar10", CIFAR10, pool, np.random.default_rng(11))
    split = long_tail_split(CIFAR10, n1=500, ratio=100, m1=4000, pool=pool, seed=11)
    assert (split.labeled.tolist(), split.pool.tolist()) == expected

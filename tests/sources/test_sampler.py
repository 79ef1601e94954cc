import numpy as np
import pytest

from tailwise.sources.sampler import Passes, class_balanced


@pytest.mark.parametrize("size", [1, 7, 5000])
def test_each_pass_holds_every_item_once_however_it_is_read(size):
    passes = -(-12_000 // size)
    whole = Passes(size, (0,)).take(0, passes * size)
    assert (np.sort(whole.reshape(passes, size)) == np.arange(size)).all()
    assert size == 1 or (whole[:size] != whole[size : 2 * size]).any()
    assert (Passes(size, (0,)).take(4090, 6000) == whole[4090:10_090]).all()


def test_class_balanced_draws():
    labels = np.repeat([0, 1, 2], [500, 20, 1])
    drawn = labels[class_balanced(labels, 30_000, np.random.default_rng(0))]
    np.testing.assert_allclose(np.bincount(drawn) / 30_000, 1 / 3, atol=0.01)

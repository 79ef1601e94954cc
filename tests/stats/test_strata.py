import numpy as np

from tailwise.stats.strata import rank_in_class, stratified_sample


def test_rank_in_class():
    assert rank_in_class(np.array([1, 0, 1, 1, 0]), np.array([0.9, 0.3, 0.2, 0.5, 0.1])).tolist() == [2, 1, 0, 1, 0]


def test_even_sample_thins_the_large_classes():
    labels = np.repeat([0, 1, 2], [100, 8, 2])
    assert np.bincount(labels[stratified_sample(labels, 14)]).tolist() == [6, 6, 2]

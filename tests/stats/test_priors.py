import numpy as np
import pytest
import torch

from tailwise.stats.priors import likeliest_prior, reverse_by_rank


def test_reversal_goes_by_rank_and_treats_equal_classes_alike():
    assert reverse_by_rank(torch.tensor([0.3, 0.6, 0.1])).tolist() == pytest.approx([0.3, 0.1, 0.6])
    assert reverse_by_rank(torch.tensor([0.1, 0.8, 0.1])).tolist() == pytest.approx([0.45, 0.1, 0.45])


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_em_solves_a_worked_confusion(array):
    # Votes of 0.9 m + 0.2 (1 - m) = 0.41 for the first class come from m = 0.3.
    mix = likeliest_prior(array([[0.9, 0.2], [0.1, 0.8]]), array([410.0, 590.0]), array([1e-6, 1e-6]), 200)
    assert mix.tolist() == pytest.approx([0.3, 0.7], abs=1e-4)

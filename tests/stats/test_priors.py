import numpy as np
import pytest
import torch

from tailwise.stats.priors import anchored_prior, likeliest_prior, reverse_by_rank


def test_reversal_goes_by_rank_and_treats_equal_classes_alike():
    assert reverse_by_rank(torch.tensor([0.3, 0.6, 0.1])).tolist() == pytest.approx([0.3, 0.1, 0.6])
    assert reverse_by_rank(torch.tensor([0.1, 0.8, 0.1])).tolist() == pytest.approx([0.45, 0.1, 0.45])


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_em_solves_a_worked_confusion(array):
    # Votes of 0.9 m + 0.2 (1 - m) = 0.41 for the first class come from m = 0.3.
    mix = likeliest_prior(array([[0.9, 0.2], [0.1, 0.8]]), array([410.0, 590.0]), array([1e-6, 1e-6]), 200)
    assert mix.tolist() == pytest.approx([0.3, 0.7], abs=1e-4)


def posteriors(mix, separation, bias=0.0):
    """Of equally likely Gaussian classes, for rows that are drawn in `mix`."""
    random = np.random.default_rng(0)
    points = separation * np.eye(4)[random.choice(4, 4000, p=mix)] + random.normal(size=(4000, 4))
    return torch.tensor(separation * points + bias).float().softmax(1)


COUNTS = torch.tensor([80.0, 40, 20, 10])


@pytest.mark.parametrize("mix", [np.array([8, 4, 2, 1]) / 15, np.full(4, 0.25), np.array([1, 2, 4, 8]) / 15])
def test_an_anchor_is_found_despite_a_weak_models_bias(mix):
    likelihoods = posteriors(mix, 1.5, bias=np.array([0.4, -0.4, -0.4, 0.4]))
    free = likeliest_prior(likelihoods, torch.ones(4000), torch.ones(4), 100)
    anchored_error, free_error = (
        np.abs(each.numpy() - mix).sum() for each in (anchored_prior(likelihoods, COUNTS), free)
    )
    assert anchored_error < 0.1 < free_error


def test_a_mix_like_no_anchor_is_found_too():
    mix = np.array([0.05, 0.7, 0.05, 0.2])
    assert anchored_prior(posteriors(mix, 2.5), COUNTS).numpy() == pytest.approx(mix, abs=0.03)

import numpy as np
import pytest
import torch

from tailwise.stats.anchored_prior import anchored_prior, mean_gaps
from tailwise.stats.priors import likeliest_prior

COUNTS = np.array([400, 200, 100, 50])
ANCHORS = [np.array([8, 4, 2, 1]) / 15, np.full(4, 0.25), np.array([1, 2, 4, 8]) / 15]


def errors(mix, separation, bias=0.0):
    """Of the anchored estimate and of the head's own, with Gaussian classes and a head that has this bias."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(4), COUNTS)
    labeled, pool = (
        torch.tensor(separation * np.eye(4)[classes] + random.normal(size=(len(classes), 4))).float()
        for classes in (labels, random.choice(4, 4000, p=mix))
    )
    likelihoods = (separation * pool + torch.tensor(bias).float()).softmax(1)
    anchored = anchored_prior(mean_gaps(labeled, torch.tensor(labels), pool), likelihoods, torch.tensor(COUNTS).float())
    free = likeliest_prior(likelihoods, torch.ones(4000), torch.ones(4), 100)
    return [np.abs(each.numpy() - mix).sum() for each in (anchored, free)]


def test_the_gaps_cancel_under_the_true_mix_alone():
    labeled, labels = torch.tensor([[0.0, 1], [0, -1], [4, 1], [4, -1]]), torch.tensor([0, 0, 1, 1])
    gaps = mean_gaps(labeled, labels, pool=labeled[[0, 1, 2, 3, 2, 3, 2, 3]])
    torch.testing.assert_close(torch.tensor([0.25, 0.75]) @ gaps, torch.zeros(2))
    assert (torch.tensor([0.5, 0.5]) @ gaps).norm() > 0.5


@pytest.mark.parametrize("mix", ANCHORS)
def test_an_anchor_is_found_despite_a_weak_heads_bias(mix):
    anchored, free = errors(mix, 1.5, bias=np.array([0.4, -0.4, -0.4, 0.4]))
    assert anchored < 0.12 < free


def test_a_reversed_pool_is_found_by_a_head_that_favours_the_common_classes():
    anchored, free = errors(ANCHORS[2], 1.5, bias=np.array([1.0, 0.3, -0.3, -1.0]))
    assert anchored < 0.5 * free


def test_a_mix_like_no_anchor_is_found_too():
    assert errors(np.array([0.05, 0.7, 0.05, 0.2]), 2.5)[0] < 0.06


def test_features_that_never_vary_leave_the_choice_to_the_head():
    gaps = mean_gaps(torch.ones(4, 3), torch.tensor([0, 0, 0, 1]), torch.ones(5, 3))
    mix = anchored_prior(gaps, torch.tensor([[0.1, 0.9]]).repeat(5, 1), torch.tensor([3.0, 1.0]))
    assert mix.tolist() == pytest.approx([0.25, 0.75])

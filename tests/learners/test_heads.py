"""The learner's pieces against worked values and scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import one_hot, pad

from tailwise.probe.blend import Blend
from tailwise.probe.discriminant import fit_discriminant
from tailwise.probe.folds import WHOLE, Labels
from tailwise.probe.logistic import Rows, fit_logistic
from tailwise.probe.space import Space
from tailwise.probe.tailwind import pseudo_labels
from tailwise.probe.verdict import compare


def blobs(counts, width=6):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    points = (random.normal(size=(len(labels), width)) + 1.5 * np.eye(width)[labels]) @ random.normal(size=(width,) * 2)
    return points, labels, pad(torch.tensor(points).float(), (0, 1), value=1.0), one_hot(torch.tensor(labels)).float()


def test_the_logistic_head_is_scikit_learns_without_the_label_prior():
    points, labels, rows, targets = blobs([200, 40, 10])
    head = fit_logistic([Rows.of(rows[::2], targets[::2]), Rows.of(rows[1::2], targets[1::2])], 2.0, steps=200)
    expected = LogisticRegression(C=1 / 2.0, tol=1e-8, max_iter=1000).fit(points, labels).predict_proba(points)
    np.testing.assert_allclose((rows @ head + targets.sum(0).log()).softmax(1), expected, atol=5e-3)


def test_for_two_classes_the_discriminant_is_lda_with_equal_priors():
    points, labels, rows, targets = blobs([300, 300])
    logits = rows @ fit_discriminant(rows, targets, shrinkage=0)
    expected = LinearDiscriminantAnalysis().fit(points, labels).decision_function(points)
    assert np.corrcoef(logits[:, 1] - logits[:, 0], expected)[0, 1] > 0.99
    assert np.mean(logits.argmax(1).numpy() == (expected > 0)) > 0.97


@pytest.mark.parametrize("width", [6, 2100])
def test_a_head_gives_the_same_logits_in_the_space_and_on_raw_features(width):
    points = np.random.default_rng(0).normal(5, 3, size=(30, width))
    space = Space.of(points, 3)
    head = torch.randn(space.basis.shape[1] + 1, 3, generator=torch.Generator().manual_seed(0))
    raw = space.unfold(head)
    np.testing.assert_allclose(points @ raw[:-1].numpy() + raw[-1].numpy(), space(points) @ head, atol=2e-3)
    torch.testing.assert_close(space.fold(raw), head, atol=2e-3, rtol=0)


def test_pseudo_labels_average_to_the_mix():
    logits, mix = torch.randn(500, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([0.9, 0.09, 0.01])
    guesses = pseudo_labels(logits, mix)
    torch.testing.assert_close(guesses.mean(0), mix, atol=1e-3, rtol=0)
    torch.testing.assert_close(guesses.sum(1), torch.ones(500))


def test_folds_keep_groups_whole_and_mark_what_cannot_be_tested():
    classes = np.array([0] * 50 + [1] * 10 + [2] * 3 + [3])
    groups = np.array([*np.arange(60) // 2, 99, 99, 99, -1])
    labels = Labels.of(classes, groups, None, seed=0)
    assert all(len(set(labels.folds[groups == group])) == 1 for group in set(groups))
    assert np.bincount(labels.folds[classes == 1]).tolist() == [2] * 5
    assert labels.testable.tolist() == [True] * 60 + [False] * 4
    assert len(labels.training(WHOLE)) == 64


def test_the_blend_recovers_a_known_temperature_and_bias():
    random, prior = np.random.default_rng(0), np.array([0.8, 0.15, 0.05])
    classes = random.choice(3, 20_000, p=prior)
    exact = 2 * (random.normal(size=(len(classes), 3)) + 2 * np.eye(3)[classes])  # log-likelihoods, up to a constant
    given = torch.tensor(4 * (exact + 0.5 * np.log(prior))).float()[None]
    blend = Blend.fit(given, Labels.of(classes, None, None, 0), usual=(1.0,))
    assert blend.weights.item() == pytest.approx(0.25, rel=0.06)
    assert blend.strength == pytest.approx(0.5, abs=0.06)


def test_the_comparison_is_balanced_and_ignores_chosen_rows():
    classes = np.array([0] * 80 + [1] * 20 + [1] * 50)
    labels = Labels.of(classes, None, np.arange(150) >= 100, 0)
    right = 4 * np.eye(2)[classes]
    half_of_the_rare_wrong, chosen_wrong = right.copy(), right.copy()
    half_of_the_rare_wrong[80:90] *= -1
    chosen_wrong[100:] *= -1
    better = compare(half_of_the_rare_wrong, chosen_wrong, labels)
    assert (better.labels_only, better.with_pool, better.prefers_pool) == (pytest.approx(0.75), 1.0, True)
    assert better.verdict().startswith("The pool helped")
    worse = compare(chosen_wrong, half_of_the_rare_wrong, labels).verdict()
    assert worse.startswith("The pool hurt")
    assert worse.endswith("uses the labels alone.")
    assert compare(right, right, labels).verdict().startswith("The labels are too few to tell")

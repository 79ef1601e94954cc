"""The learner's pieces against worked values and scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import one_hot, pad

from tailwise.learners.probe.discriminant import fit_discriminant
from tailwise.learners.probe.logistic import Sample, fit_logistic
from tailwise.learners.probe.tailwind import pseudo_labels
from tailwise.learners.probe.whitening import Whitening


def blobs(counts, width=6):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    points = (random.normal(size=(len(labels), width)) + 1.5 * np.eye(width)[labels]) @ random.normal(size=(width,) * 2)
    return points, labels, pad(torch.tensor(points).float(), (0, 1), value=1.0), one_hot(torch.tensor(labels)).float()


def test_the_logistic_head_is_scikit_learns_without_the_label_prior():
    points, labels, rows, targets = blobs([200, 40, 10])
    head = fit_logistic([Sample.of(rows[::2], targets[::2]), Sample.of(rows[1::2], targets[1::2])], 2.0, steps=200)
    expected = LogisticRegression(C=1 / 2.0, tol=1e-8, max_iter=1000).fit(points, labels).predict_proba(points)
    np.testing.assert_allclose((rows @ head + targets.sum(0).log()).softmax(1), expected, atol=5e-3)


def test_for_two_classes_the_discriminant_is_lda_with_equal_priors():
    points, labels, rows, targets = blobs([300, 300])
    logits = rows @ fit_discriminant(rows, targets, shrinkage=0)
    expected = LinearDiscriminantAnalysis().fit(points, labels).decision_function(points)
    assert np.corrcoef(logits[:, 1] - logits[:, 0], expected)[0, 1] > 0.99
    assert np.mean(logits.argmax(1).numpy() == (expected > 0)) > 0.97


@pytest.mark.parametrize("width", [6, 2100])
def test_a_head_gives_the_same_logits_on_whitened_and_on_raw_features(width):
    points = np.random.default_rng(0).normal(5, 3, size=(30, width))
    whitening = Whitening.fit(points, 3)
    head = torch.randn(whitening.basis.shape[1] + 1, 3, generator=torch.Generator().manual_seed(0))
    raw = whitening.to_raw(head)
    np.testing.assert_allclose(points @ raw[:-1].numpy() + raw[-1].numpy(), whitening(points) @ head, atol=2e-3)
    torch.testing.assert_close(whitening.from_raw(raw), head, atol=2e-3, rtol=0)


def test_pseudo_labels_average_to_the_prior():
    logits, prior = torch.randn(500, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([0.9, 0.09, 0.01])
    guesses = pseudo_labels(logits, prior)
    torch.testing.assert_close(guesses.mean(0), prior, atol=1e-3, rtol=0)
    torch.testing.assert_close(guesses.sum(1), torch.ones(500))

import sys

import numpy as np
import pytest

from tailwise.learners import frozen
from tailwise.learners.base import Data
from tailwise.learners.selection import fit_and_select
from tailwise.stats.splits import Labels

WIDTH, LABELS = 48, [60, 30, 12, 6, 4, 3]
MEANS = 0.42 * np.random.default_rng(0).normal(size=(len(LABELS), WIDTH))
CENTRE = 3 * np.eye(WIDTH)[0]


def draw(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    return CENTRE + MEANS[labels] + np.random.default_rng(seed).normal(size=(len(labels), WIDTH)), labels


def learn(features, labels, pool=None, groups=None, seed=0, **options):
    data = Data(features if pool is None else np.concatenate([features, pool]), Labels.of(labels, groups))
    return fit_and_select([frozen.FrozenLearner(seed=seed)], data, seed=seed, **options)


def accuracy(candidate):
    features, labels = draw([500] * len(LABELS), 9)
    return np.mean(candidate.head.logits(features).argmax(1) == labels)


def test_the_labels_alone_give_a_head_that_does_not_neglect_the_rare_classes():
    features, labels = draw([500] * len(LABELS), 9)
    guesses = learn(*draw(LABELS, 1)).best.head.logits(features).argmax(1)
    assert np.mean(guesses == labels) > 0.7
    assert np.mean(guesses >= 3) > 0.4


@pytest.mark.parametrize(
    "counts", [[600, 300, 120, 60, 40, 30], [30, 40, 60, 120, 300, 600], [50, 100, 600, 0, 300, 90]]
)
def test_the_pool_helps_whatever_its_mix_and_the_mix_is_found(counts):
    learned = learn(*draw(LABELS, 1), draw(counts, 2)[0])
    assert accuracy(learned.best) > accuracy(learned.candidates[0]) + 0.02
    assert np.abs(learned.best.pool_prior.shares.numpy() - np.array(counts) / sum(counts)).sum() / 2 < 0.13


def test_a_pool_of_nearly_one_class_does_no_harm():
    learned = learn(*draw(LABELS, 1), draw([1900, 20, 20, 20, 20, 20], 2)[0])
    assert learned.best.pool_prior.shares.numpy()[0] > 0.9
    assert accuracy(learned.best) > accuracy(learned.candidates[0]) - 0.01


def test_foreign_rows_are_left_out():
    foreign = np.random.default_rng(3).normal(size=(600, WIDTH)) - 5 * CENTRE
    learned = learn(*draw(LABELS, 1), np.concatenate([draw([200] * 6, 2)[0], foreign]))
    assert learned.best.inliers.max() < 1200 < len(learned.best.inliers) + 200
    only_foreign = learn(*draw(LABELS, 1), foreign)
    assert only_foreign.verdict == frozen.FOREIGN_POOL
    assert np.array_equal(only_foreign.best.head.weight, learn(*draw(LABELS, 1)).best.head.weight)


def test_labels_that_mean_nothing_score_at_chance_out_of_fold():
    random = np.random.default_rng(0)
    labels = np.arange(300) % 3
    learned = learn(random.normal(size=(300, 200)), labels, random.normal(size=(600, 200)))
    assert learned.comparison.with_pool < 0.41
    assert learned.comparison.labels_only < 0.41
    assert "The pool helped" not in learned.verdict


def test_near_copies_do_not_flatter_the_score_whether_or_not_they_are_grouped():
    random, groups = np.random.default_rng(0), np.arange(240) // 4
    features, labels = random.normal(size=(60, 100))[groups] + 0.01 * random.normal(size=(240, 100)), groups % 2
    assert learn(features, labels).best.held_out.correct.mean() < 0.67
    assert learn(features, labels, groups=groups).best.held_out.correct.mean() < 0.67


@pytest.mark.parametrize(("counts", "pool"), [([1, 1], 1), ([1, 1, 1], 30), ([3, 3], 20), ([40, 5, 1], 200)])
def test_tiny_classes_are_kept_and_marked_untested(counts, pool):
    features, labels = draw(counts, 1)
    learned = learn(features, labels, draw([pool], 2)[0])
    assert set(learned.best.head.logits(features).argmax(1)) == set(labels)
    assert np.array_equal(learned.best.held_out.rows, np.flatnonzero(np.array(counts)[labels] > 1))
    assert len(labels) > 20 or "too few to tell" in learned.verdict or learned.verdict == frozen.FOREIGN_POOL


def test_identical_features_give_finite_logits():
    learned = learn(np.ones((12, 5)), np.arange(12) % 2, np.ones((30, 5)))
    assert np.isfinite(learned.best.head.logits(np.zeros((1, 5)))).all()


def test_a_huge_pool_is_sampled_and_a_seed_repeats(monkeypatch):
    monkeypatch.setattr(frozen, "pool_limit", lambda classes: 300)
    pool = draw([200] * 6, 2)[0]
    first, second, other = (learn(*draw(LABELS, 1), pool, seed=seed) for seed in (5, 5, 6))
    assert len(first.best.inliers) == 300
    assert first.best.inliers.max() > 1100
    assert np.array_equal(first.best.head.weight, second.best.head.weight)
    assert not np.array_equal(first.best.head.weight, other.best.head.weight)


def test_a_refit_is_a_pure_call():
    data, touched = (*draw(LABELS, 1), draw([200] * 6, 2)[0]), []
    first = learn(*data, cross_validate=False)  # which also does the imports

    def note(event, arguments):
        if watching and (event == "open" or event.startswith(("os.", "sqlite3.", "tempfile.", "socket."))):
            touched.append((event, arguments))

    watching = True
    sys.addaudithook(note)  # a hook cannot be removed
    try:
        second = learn(*data, cross_validate=False)
    finally:
        watching = False
    assert touched == []
    assert np.array_equal(first.best.head.weight, second.best.head.weight)
    assert (second.comparison, len(second.best.held_out)) == (None, 0)
    assert accuracy(second.best) > accuracy(second.candidates[0]) + 0.02

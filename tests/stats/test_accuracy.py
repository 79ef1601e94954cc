from dataclasses import replace

import numpy as np
import pytest
from blobs import Blobs, held_out
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score

from tailwise.stats.accuracy import main_confusions, measure_accuracy, suspect_labels, wilson
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels


def measured(predictions):
    """As on validation images, which need no correction."""
    return measure_accuracy(replace(predictions, source="validation"), predictions.labels)


@pytest.mark.parametrize(("right", "trials"), [(5, 5), (0, 3), (81, 263)])
def test_wilson_matches_scipy(right, trials):
    expected = binomtest(right, trials).proportion_ci(method="wilson")
    assert wilson(right / trials, trials) == pytest.approx(tuple(expected), abs=1e-6)


def test_balanced_accuracy_matches_sklearn_and_its_interval_covers():
    world = Blobs(4, 2.5)
    _, logits, labels = world.draw([20_000] * 4)
    truth = measured(held_out(logits, labels)).balanced
    assert truth == pytest.approx(balanced_accuracy_score(labels, logits.argmax(1)))
    found = [measured(held_out(*world.draw([200, 50, 10, 5])[1:], source="validation")) for _ in range(300)]
    assert 0.92 <= np.mean([one.low <= truth <= one.high for one in found]) <= 0.99


def test_actively_sampled_rows_and_untested_classes_do_not_count():
    accuracy = measured(held_out([[1, 0, 0], [0, 1, 0], [1, 0, 0]], [0, 1, 1], active=[False, False, True]))
    assert (accuracy.balanced, accuracy.tested.tolist()) == (1, [1, 1, 0])
    assert measured(held_out(np.eye(2), [0, 1], active=[True, True])) is None


def test_bursts_are_worth_one_image_each():
    _, logits, labels = Blobs(2, 2).draw([30, 30])
    single = measured(held_out(logits, labels))
    bursts = measured(held_out(logits.repeat(4, 0), labels.repeat(4), groups=np.arange(60).repeat(4)))
    assert (bursts.low, bursts.high) == pytest.approx((single.low, single.high))


def test_confusions_rank_by_the_share_of_a_class_lost():
    labels = [0] * 100 + [1] * 10
    guesses = [0] * 92 + [1] * 8 + [1] * 6 + [2] * 4
    found = main_confusions(held_out(np.eye(3)[guesses], labels), 5)
    assert [(truth, guess, rows[0], len(rows)) for truth, guess, rows in found] == [(1, 2, 106, 4), (0, 1, 92, 8)]


def test_swapped_labels_are_suspected():
    _, logits, labels = Blobs(3, 7).draw([60, 60, 60])
    labels[[3, 70, 150]] = 2, 0, 1
    assert sorted(suspect_labels(held_out(logits, labels)).rows) == [3, 70, 150]


def test_the_stated_accuracy_allows_for_what_holding_out_costs_a_class_of_two_bursts():
    labels = np.repeat(np.arange(50), 8)
    logits = np.eye(50)[np.where(np.arange(400) % 2, labels, (labels + 1) % 50)]
    two_bursts, spread_out = (held_out(logits, labels, groups) for groups in (np.arange(400) // 4, None))
    stated = [measure_accuracy(each, each.labels).balanced for each in (two_bursts, spread_out)]
    assert stated == pytest.approx([1 - 0.5 * 0.5**0.125, 1 - 0.5 * 0.8**0.125])
    assert measured(two_bursts).balanced == 0.5


def test_the_interval_allows_for_the_luck_of_which_few_bursts_taught_a_class():
    """Each burst is half right, so the bursts agree and only their number can tell the two apart."""
    labels = np.repeat(np.arange(10), 40)
    logits = np.eye(10)[np.where(np.arange(400) % 2, labels, (labels + 1) % 10)]
    few, many = (held_out(logits, labels, np.arange(400) // frames) for frames in (20, 2))
    few, many = (measure_accuracy(each, each.labels) for each in (few, many))
    assert few.high - few.low > 2 * (many.high - many.low)


def test_a_short_trial_leaves_room_above_its_score():
    labels = Labels.of(np.arange(400) % 2)
    logits = np.eye(2, dtype=np.float32)[np.where(np.arange(400) < 240, labels.classes, 1 - labels.classes)]
    full, short = (
        measure_accuracy(HeldOut(logits, labels, np.arange(400), "trial", effort), labels) for effort in (1, 0.25)
    )
    assert short.high - short.balanced > 2 * (full.high - full.balanced)

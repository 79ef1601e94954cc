import numpy as np
import pytest
from blobs import Blobs

from tailwise.stats.acceptance import Reliability
from tailwise.stats.audit import Audit, audited_counts, beliefs_about, draw_audit, fit_biases, labels_to_halve
from tailwise.stats.calibration import softmax

COUNTS = np.array([1500, 600, 200, 20, 700])  # the model has no labels of the last


@pytest.fixture(scope="module")
def pool():
    """A model that is overconfident, leans to one class, and does not know another."""
    world = Blobs(5, 4)
    fitted, (_, logits, truth) = world.fitted([40] * 4, lambda logits: logits[:, :4]), world.draw(COUNTS)
    logits = 2 * logits[:, :4] + [0, 3, 0, 0]
    return beliefs_about(fitted.images(logits), fitted.count(logits)), logits, truth


def audit_of(beliefs, truth, seed, size=200):
    rows, chances = draw_audit(beliefs, size, seed)
    return Audit.merged(rows, truth[rows], 1 / chances)


def test_each_image_is_drawn_as_often_as_its_chance_says(pool):
    beliefs, drawn, stated = pool[0].take(np.arange(0, 3020, 20)), np.zeros(151), np.zeros(151)
    for seed in range(1500):
        rows, stated[rows] = draw_audit(beliefs, 60, seed)
        drawn[rows] += 1
        assert len(set(rows)) == 60
    assert stated.min() > 0 and stated.max() == 1 and stated.sum() == pytest.approx(60)
    assert drawn / 1500 == pytest.approx(stated, abs=0.045)


def test_a_rare_class_is_seen_far_more_than_by_chance():
    world = Blobs(4, 5)
    fitted, (_, logits, truth) = world.fitted([40] * 4), world.draw([2000, 700, 280, 20])
    beliefs = beliefs_about(fitted.images(logits), fitted.count(logits))
    seen = np.mean([np.sum(audit_of(beliefs, truth, seed).classes == 3) for seed in range(20)])
    assert seen > 3 * 200 * 20 / 3000


def test_counts_hold_whatever_the_models_faults(pool):
    (beliefs, logits, truth), shares, covered, errors = pool, COUNTS / COUNTS.sum(), [], []
    for seed in range(60):
        audit = audit_of(beliefs, truth, seed)
        found = audited_counts(beliefs, fit_biases(beliefs, audit), audit, audit.weights.mean()).prevalence
        covered.append((found.low <= shares) & (shares <= found.high))
        errors.append(np.abs(found.share - shares).sum())
    assert np.mean(covered) > 0.9 and np.mean(covered, axis=0).min() > 0.8
    assert np.mean(errors) < np.abs(np.bincount(logits.argmax(1), minlength=5) / 3020 - shares).sum() / 4


def test_an_audit_of_every_image_gives_the_truth(pool):
    beliefs, _, truth = pool
    audit = audit_of(beliefs, truth, 0, size=5000)
    found = audited_counts(beliefs, fit_biases(beliefs, audit), audit, 1.0).prevalence
    assert all(column * 3020 == pytest.approx(COUNTS) for column in vars(found).values())


def test_halving_takes_three_times_as_many_labels_or_fewer_in_a_small_set():
    assert labels_to_halve(200, 10**9) == 600
    total = 200 + labels_to_halve(200, 1000)
    assert 1 / total - 1 / 1000 == pytest.approx((1 / 200 - 1 / 1000) / 4, rel=0.01)


def test_accepted_predictions_reach_the_precision_where_a_plain_cut_off_does_not(pool):
    beliefs, logits, truth = pool
    guesses, confidences, kept = logits.argmax(1), softmax(logits).max(1), []
    assert np.mean((guesses == truth)[confidences >= 0.95]) < 0.9
    for seed in range(20):
        fitted = Reliability.fit(
            guesses, confidences, beliefs.likelihood_of(guesses), 4, audit_of(beliefs, truth, seed)
        )
        accepted = confidences >= fitted.limits(guesses, confidences, 0.95)[guesses]
        kept.append((np.mean((guesses == truth)[accepted]), accepted.mean()))
    precisions, shares = np.transpose(kept)
    assert np.mean(precisions >= 0.95) >= 0.85 and shares.mean() > 0.3

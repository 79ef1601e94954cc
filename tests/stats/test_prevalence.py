import numpy as np
import pytest
from blobs import Blobs, Fitted, held_out
from scipy.stats import norm

from tailwise.stats.held_out import HeldOut
from tailwise.stats.posterior import PriorMixture, infer_prevalence
from tailwise.stats.splits import Labels


def covers(shares, truth):
    return (shares.low <= truth + 1e-9) & (truth <= shares.high + 1e-9)


def test_with_a_vague_prior_shares_invert_the_confusion():
    confusion, truth = np.array([[0.9, 0.3], [0.1, 0.7]]), np.array([0.4, 0.6])
    noise = 0.006**2 * np.array([[1, -1], [-1, 1]]) + 1e-10 * np.eye(2)
    vague = PriorMixture(np.full((1, 2), 0.5), np.full((1, 2), 2.0))
    shares = infer_prevalence(confusion @ truth, confusion, lambda _: noise, vague)
    assert shares.share == pytest.approx(truth, abs=0.002)
    assert (shares.low[0], shares.high[0]) == pytest.approx(norm.interval(0.95, 0.4, 0.006 / 0.6), abs=0.003)


def test_a_rare_class_is_not_swamped_by_false_alarms():
    world = Blobs(2, 4.5)
    _, logits, _ = world.draw([19_980, 20])
    assert (logits.argmax(1) == 1).sum() > 200
    shares = world.fitted([400, 30]).counter(logits).whole.prevalence
    assert shares.share[1] < 0.003
    assert covers(shares, np.array([0.999, 0.001])).all()


def test_under_any_shift_and_a_biased_classifier_the_error_halves_and_intervals_cover():
    errors, covered = [], []
    for seed in range(25):
        world = Blobs(6, 3, seed)
        bias, counts = world.random.normal(0, 0.4, 6), world.random.permutation([2000, 800, 300, 100, 30, 0])
        fitted = world.fitted([150, 80, 40, 20, 10, 5], lambda logits, bias=bias: 2 * (logits + bias))
        logits, truth = 2 * (world.draw(counts)[1] + bias), counts / counts.sum()
        shares = fitted.counter(logits).whole.prevalence
        assert shares.share.sum() == pytest.approx(1) and covers(shares, shares.share).all()
        tally = np.bincount(logits.argmax(1), minlength=6) / len(logits)
        errors.append([np.abs(estimate - truth).sum() for estimate in (shares.share, tally)])
        covered.append(covers(shares, truth))
    ours, tallied = np.mean(errors, axis=0)
    assert ours < tallied / 2
    assert 0.9 <= np.mean(covered) < 1


def test_a_faultless_classifier_keeps_its_tally_whatever_the_labeled_mix():
    world = Blobs(3, 12)
    shares = world.fitted([40, 8, 3]).counter(world.draw([20, 110, 70])[1]).whole.prevalence
    assert shares.share == pytest.approx([0.1, 0.55, 0.35], abs=0.015)


def test_fewer_labels_give_wider_intervals():
    world = Blobs(3, 3)
    logits = world.draw([3000, 500, 1500])[1]
    few, many = (world.fitted([labels] * 3).counter(logits).whole.prevalence for labels in (4, 400))
    assert (few.high - few.low).sum() > 2 * (many.high - many.low).sum()


def test_suggested_labels_do_not_move_the_count():
    world = Blobs(3, 3)
    logits, (_, held, labels) = world.draw([900, 300, 100])[1], world.draw([60, 30, 10])
    hard = held_out(np.r_[held, np.tile([3, 0, 0], (50, 1))], np.r_[labels, [2] * 50], active=np.arange(150) >= 100)
    before, after = (Fitted(known).counter(logits).whole for known in (held_out(held, labels), hard))
    assert after.prevalence.share == pytest.approx(before.prevalence.share, abs=0.004)


def test_known_labels_count_as_they_are():
    world = Blobs(2, 1)
    _, logits, labels = world.draw([30, 10])
    exact = world.fitted([9, 9]).counter(logits, known=labels).whole.prevalence
    assert exact.low.tolist() == exact.high.tolist() == [0.75, 0.25]
    labels[:4] = -1
    partly = world.fitted([9, 9]).counter(logits, known=labels).whole.prevalence
    assert 0.65 <= partly.low[0] < partly.high[0] <= 0.75


def test_only_an_excess_of_unfamiliar_images_is_set_apart():
    world = Blobs(2, 8)
    fitted, logits = world.fitted([100, 100]), world.draw([1000, 1000])[1]
    assert fitted.counter(logits, np.arange(2000) < 140).whole.images == 2000
    counts = fitted.counter(logits, np.arange(2000) < 600).whole
    assert counts.apart == pytest.approx(530, abs=1)
    assert counts.prevalence.share[0] == pytest.approx(470 / 1470, abs=0.01)


def test_subfolders_get_their_own_mix_down_to_one_image():
    world = Blobs(3, 5, seed=1)
    parts = [[400, 20, 0], [10, 30, 300], [0, 1, 0]]
    counter = world.fitted([60, 30, 15]).counter(np.concatenate([world.draw(counts)[1] for counts in parts]))
    for counts, rows in zip(parts, np.split(np.arange(761), [420, 760]), strict=True):
        shares, truth = counter.part(rows).prevalence, np.array(counts) / sum(counts)
        assert covers(shares, truth).all()
        assert shares.share == pytest.approx(truth, abs=0.02)


def test_with_nothing_held_out_the_tally_stands_with_wide_intervals():
    logits = Blobs(3, 3).draw([600, 300, 100])[1]
    labels = Labels.of([0, 1, 2])
    shares = Fitted(HeldOut.none(labels), labels=labels).counter(logits).whole.prevalence
    assert shares.share == pytest.approx(np.bincount(logits.argmax(1)) / 1000)
    assert covers(shares, np.array([0.6, 0.3, 0.1])).all()


def test_a_wholly_unfamiliar_folder_keeps_a_best_guess_but_promises_nothing():
    world = Blobs(2, 8)
    counts = world.fitted([50, 50]).counter(world.draw([400, 100])[1], np.ones(500, bool)).whole
    assert counts.prevalence.share == pytest.approx([0.8, 0.2], abs=0.02)
    assert (counts.prevalence.low.tolist(), round(counts.apart)) == ([0, 0], 500)


@pytest.mark.parametrize("distance", [0, 300])
@pytest.mark.parametrize("counts", [[1, 0, 0], [200_000, 0, 1]])
def test_useless_and_certain_classifiers_give_sound_numbers(distance, counts):
    world = Blobs(3, distance, width=3)
    shares = world.fitted([5, 2, 1]).counter(world.draw(counts)[1]).whole.prevalence
    assert shares.share.sum() == pytest.approx(1)
    assert covers(shares, shares.share).all() and shares.low.min() >= 0 and shares.high.max() <= 1
    assert shares.share[0] > 0.99 if distance else (shares.high - shares.low).max() > 0.5

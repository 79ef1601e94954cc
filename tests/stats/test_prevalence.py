import numpy as np
import pytest
from blobs import Blobs, Fitted, held_out
from scipy.stats import binom, norm

from tailwise.stats.held_out import HeldOut
from tailwise.stats.posterior import Prevalence, infer_prevalence
from tailwise.stats.prevalence import Counts
from tailwise.stats.splits import Labels


def known(counts):
    """The prevalence of the classes, without the images of none."""
    return Prevalence(*(column[:-1] for column in vars(counts.prevalence).values()))


def covers(shares, truth):
    return (shares.low <= truth + 1e-9) & (truth <= shares.high + 1e-9)


def test_a_sharp_likelihood_gives_its_own_interval():
    truth = np.array([0.4, 0.6])
    found = infer_prevalence(lambda p: norm.pdf(p, truth[:, None], 0.01), truth, np.full(2, 0.01), [np.ones(2)])
    assert found.share == pytest.approx(truth, abs=0.002)
    assert (found.low[0], found.high[0]) == pytest.approx(norm.interval(0.95, 0.4, 0.01), abs=0.002)


def test_a_rare_class_is_not_swamped_by_false_alarms():
    world = Blobs(2, 4.5)
    _, logits, _ = world.draw([19_980, 20])
    assert (logits.argmax(1) == 1).sum() > 200
    shares = known(world.fitted([400, 30]).count(logits))
    assert shares.share[1] < 0.004
    assert covers(shares, np.array([0.999, 0.001])).all()


def test_a_look_alike_class_that_is_nearly_absent_is_not_taken_to_be_as_common_as_its_labels():
    covered = []
    for seed in range(20):
        world = Blobs(2, 1.5, seed)
        covered.append(covers(known(world.fitted([100, 10]).count(world.draw([1998, 2])[1])), np.array([0.999, 0.001])))
    assert np.mean(covered) >= 0.85


def test_under_any_shift_and_a_biased_classifier_the_error_halves_and_intervals_cover():
    errors, covered = [], []
    for seed in range(25):
        world = Blobs(6, 3, seed)
        bias, counts = world.random.normal(0, 0.4, 6), world.random.permutation([2000, 800, 300, 100, 30, 0])
        fitted = world.fitted([150, 80, 40, 20, 10, 5], lambda logits, bias=bias: 2 * (logits + bias))
        logits, truth = 2 * (world.draw(counts)[1] + bias), counts / counts.sum()
        shares = known(fitted.count(logits))
        assert shares.share.sum() == pytest.approx(1) and covers(shares, shares.share).all()
        tally = np.bincount(logits.argmax(1), minlength=6) / len(logits)
        errors.append([np.abs(estimate - truth).sum() for estimate in (shares.share, tally)])
        covered.append(covers(shares, truth))
    ours, tallied = np.mean(errors, axis=0)
    assert ours < tallied / 2
    assert 0.9 <= np.mean(covered) < 1


def test_a_faultless_classifier_keeps_its_tally_whatever_the_labeled_mix():
    world = Blobs(3, 12)
    shares = known(world.fitted([40, 8, 3]).count(world.draw([20, 110, 70])[1]))
    assert shares.share == pytest.approx([0.1, 0.55, 0.35], abs=0.015)


def test_fewer_labels_give_wider_intervals():
    world = Blobs(3, 3)
    logits = world.draw([3000, 500, 1500])[1]
    few, many = (known(world.fitted([labels] * 3).count(logits)) for labels in (4, 400))
    assert (few.high - few.low).sum() > 2 * (many.high - many.low).sum()


def test_a_class_that_only_suggestions_found_is_counted_in_full():
    world = Blobs(3, 4)
    _, logits, labels = world.draw([100, 50, 10])
    shares = known(Fitted(held_out(logits, labels, active=labels == 2)).count(world.draw([600, 600, 800])[1]))
    assert shares.share == pytest.approx([0.3, 0.3, 0.4], abs=0.02)


def test_suggested_labels_do_not_move_the_count():
    world = Blobs(3, 3)
    logits, (_, held, labels) = world.draw([900, 300, 100])[1], world.draw([60, 30, 10])
    hard = held_out(np.r_[held, np.tile([3, 0, 0], (50, 1))], np.r_[labels, [2] * 50], active=np.arange(150) >= 100)
    before, after = (known(Fitted(each).count(logits)) for each in (held_out(held, labels), hard))
    assert after.share == pytest.approx(before.share, abs=0.004)


def test_known_labels_count_as_they_are():
    unsure = Counts(Prevalence(np.array([0.5, 0.5, 0]), np.zeros(3), np.array([1.0, 1, 0])), 4)
    found = known(unsure.with_known(np.array([26, 10])))
    assert (found.low[0], found.share[0], found.high[0]) == (0.65, 0.7, 0.75)


def test_a_sample_of_the_pool_adds_its_sampling_error():
    shares = np.array([0.3, 0.7, 0])
    exact = Counts(Prevalence(shares, shares, shares), 1000)
    found = exact.as_sample_of(10**9).prevalence
    assert (found.low[0], found.high[0]) == pytest.approx(np.divide(binom.interval(0.95, 1000, 0.3), 1000), abs=0.002)
    assert exact.as_sample_of(1000).prevalence.low[0] == 0.3


def test_only_an_excess_of_outliers_is_taken_for_another_class():
    world = Blobs(2, 8)
    fitted, logits = world.fitted([100, 100]), world.draw([1000, 1000])[1]
    assert not fitted.count(logits, outliers=np.arange(2000) < 140).has_other
    counts = fitted.count(logits, outliers=np.arange(2000) < 600)
    assert counts.shifted and counts.prevalence.share * 2000 == pytest.approx([470, 1000, 530], abs=20)


def test_a_new_class_that_no_image_gives_away_is_told_by_the_mean():
    world, flagged = Blobs(3, 2.5), {}
    features, logits, labels = world.draw([100, 100])
    fitted = Fitted(held_out(logits[:, :2], labels), features + 3)
    for name, counts in {"same": [900, 100, 0], "new": [500, 100, 400]}.items():
        features, logits, _ = world.draw(counts)
        found = fitted.count(logits[:, :2], features + 3)
        flagged[name] = found.shifted
        assert covers(found.prevalence, np.array(counts) / 1000).all()
    assert flagged == {"same": False, "new": True}


def test_subfolders_get_their_own_mix_down_to_one_image():
    world = Blobs(3, 5, seed=1)
    parts = [[400, 20, 0], [10, 30, 300], [0, 1, 0]]
    fitted, logits = world.fitted([60, 30, 15]), [world.draw(counts)[1] for counts in parts]
    whole = fitted.count(np.concatenate(logits))
    for counts, own in zip(parts, logits, strict=True):
        shares, truth = known(fitted.count(own, whole=whole)), np.array(counts) / sum(counts)
        assert covers(shares, truth).all()
        assert shares.share == pytest.approx(truth, abs=0.02 + 0.2 / sum(counts))


def test_with_nothing_held_out_the_tally_stands_with_wide_intervals():
    logits, labels = Blobs(3, 3).draw([600, 300, 100])[1], Labels.of([0, 1, 2])
    shares = known(Fitted(HeldOut.none(labels), labels=labels).count(logits))
    assert shares.share == pytest.approx(np.bincount(logits.argmax(1)) / 1000)
    assert covers(shares, np.array([0.6, 0.3, 0.1])).all()


def test_a_wholly_unfamiliar_folder_promises_nothing():
    world = Blobs(2, 8)
    found = world.fitted([50, 50]).count(world.draw([400, 100])[1], outliers=np.ones(500, bool)).prevalence
    assert found.share[-1] > 0.99 and (found.low.tolist(), found.high.tolist()) == ([0] * 3, [1] * 3)


@pytest.mark.parametrize("distance", [0, 300])
@pytest.mark.parametrize("counts", [[1, 0, 0], [200_000, 0, 1]])
def test_useless_and_certain_classifiers_give_sound_numbers(distance, counts):
    world = Blobs(3, distance, width=3)
    shares = known(world.fitted([5, 2, 1]).count(world.draw(counts)[1]))
    assert shares.share.sum() == pytest.approx(1)
    assert covers(shares, shares.share).all() and shares.low.min() >= 0 and shares.high.max() <= 1
    assert shares.share[0] > 0.95 if distance else (shares.high - shares.low).max() > 0.5

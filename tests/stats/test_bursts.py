import numpy as np
import pytest
from blobs import Blobs
from sklearn.metrics import adjusted_rand_score

from tailwise.stats.bursts import find_bursts
from tailwise.stats.splits import Labels

BURSTS, FRAMES = [12, 6, 2], 6


def scenes(world, counts, frames, blur=0.5):
    features, _, labels = (column.repeat(frames, axis=0) for column in world.draw(counts))
    return features + world.random.normal(0, blur, features.shape), labels, np.arange(len(labels)) // frames


def agreement(found, truth):
    return adjusted_rand_score(truth, np.where(found.groups < 0, -1 - np.arange(len(truth)), found.groups))


@pytest.fixture
def world():
    return Blobs(4, 4, width=64)


@pytest.mark.parametrize("pool", ["like the labels", "none", "foreign"])
def test_bursts_are_found_with_any_pool(world, pool):
    features, labels, truth = scenes(world, BURSTS, FRAMES)
    images = scenes(world, [40, 200, 300], 1)[0]
    found = find_bursts(features, Labels.of(labels), {"none": images[:0], "foreign": images + 9}.get(pool, images))
    assert agreement(found, truth) > 0.7
    assert all(len(set(labels[found.groups == group])) == 1 for group in set(found.groups) - {-1})


@pytest.mark.parametrize("pool", [0, 500])
def test_independent_images_are_left_alone(world, pool):
    features, _, labels = world.draw([72, 36, 12])
    assert find_bursts(features, Labels.of(labels), world.draw([pool, pool, pool])[0]).count == 0


def test_a_pool_that_lacks_the_commonest_labeled_class_suggests_no_bursts():
    random = np.random.default_rng(0)

    def draw(counts):
        classes = np.repeat(range(4), counts)
        spreads = np.where(classes, 1.2, 1)[:, None]
        return 2 * np.eye(4, 16)[classes] + spreads * random.normal(size=(len(classes), 16)), classes

    features, labels = draw([300, 15, 15, 15])
    assert find_bursts(features, Labels.of(labels), draw([5, 300, 300, 300])[0]).count == 0


def test_a_pool_from_the_labels_own_bursts_needs_no_grouping(world):
    features, labels, _ = scenes(world, BURSTS, 2 * FRAMES)
    assert find_bursts(features[::2], Labels.of(labels[::2]), features[1::2]).count == 0


def test_given_groups_stay_and_the_other_rows_are_searched(world):
    features, labels, truth = scenes(world, BURSTS, FRAMES)
    found = find_bursts(features, Labels.of(labels, np.where(truth < 2, 7, -1)), scenes(world, [200] * 3, 1)[0])
    assert set(found.groups[truth < 2]) == {7} and 7 not in found.groups[truth >= 2]
    assert found.images > 90


def test_a_hint_is_used_only_where_the_images_bear_it_out(world):
    features, labels, truth = scenes(world, BURSTS, FRAMES, blur=0.7)
    pool, hints = scenes(world, [200] * 3, 1, blur=0.7)[0], {"noise": world.random.permutation(truth), "times": truth}
    found = find_bursts(features, Labels.of(labels), pool, lambda: hints)
    assert found.clues == ("times",) and all(len(set(found.groups[truth == burst])) == 1 for burst in set(truth))

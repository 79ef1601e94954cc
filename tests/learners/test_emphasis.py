import numpy as np
import pytest

from tailwise.learners.probe.emphasis import choose_emphasis, middle_suffices
from tailwise.stats.splits import Labels, Split

TOKEN, FRAME, CENTRE = range(3)


def telling(third, classes=4, each=25):
    """Features in which only one third shows the class, and their split."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(classes), each)
    features = random.normal(size=(len(labels), 3, 40)).astype(np.float32)
    features[:, third] += 0.45 * random.normal(size=(classes, 40))[labels]
    features[:, [FRAME, CENTRE]] /= 4.5
    return features.reshape(len(labels), -1), Split.draw(Labels.of(labels), seed=0)


@pytest.mark.parametrize("third", [TOKEN, FRAME, CENTRE])
def test_the_third_that_shows_the_class_gets_the_most_weight(third):
    features, split = telling(third)
    factors = choose_emphasis(features, split).reshape(3, 40) / [[1], [4.5], [4.5]]
    assert (factors[third] > np.delete(factors, third, axis=0)).all()
    assert middle_suffices(features, split) == (third != TOKEN)


def test_with_nothing_to_hold_out_all_count_alike():
    assert choose_emphasis(*telling(CENTRE, each=1))[::40].tolist() == [1, 4.5, 4.5]


def test_a_sample_of_very_many_classes_is_enough():
    assert choose_emphasis(*telling(CENTRE, classes=400, each=4))[-1] == 13

import numpy as np
import pytest

from tailwise.learners.headroom import Headroom
from tailwise.stats.accuracy import Accuracy

TRIALS = Accuracy(0.7, 0.6, 0.8, np.array([10]), np.array([7]))


def test_it_undoes_smoothing_and_counts_classes_alike():
    sure, doubtful = [0.95, 0.05], [0.32, 0.68]  # what smoothing by a tenth makes of 1 and of 0.7
    headroom = Headroom.of(np.log([sure] * 9 + [doubtful]), np.log([sure] * 10), 0.1, 0.0)
    assert (headroom.confidence, headroom.agreement) == pytest.approx((0.85, 0.5))


@pytest.mark.parametrize(
    ("headroom", "stated", "high"),
    [
        (Headroom(0.95, 0.9, 0.3), 0.9, 0.95),  # the trials were far too short
        (Headroom(0.95, 0.9, 0.05), 0.75, 0.95),
        (Headroom(0.95, 0.9, 0.0), 0.7, 0.95),  # they knew their labels, so both models may share a shortcut
        (Headroom(0.9, 0.5, 0.3), 0.7, 0.9),  # the network alone is sure
        (Headroom(), 0.7, 0.8),
    ],
)
def test_the_stated_accuracy_rises_only_as_far_as_all_signs_allow(headroom, stated, high):
    raised = headroom.raised(TRIALS)
    assert (raised.balanced, raised.low, raised.high) == pytest.approx((stated, 0.6, high))

import numpy as np
import pytest
from pictures import arrows

from tailwise.stats.mirror import mirror_pair

RIGHT, DOWN, LEFT, UP = 0, 90, 180, 270


@pytest.mark.parametrize("seed", range(3))
def test_left_and_right_arrows_are_found_among_other_classes(seed):
    pixels, classes = arrows({UP: 1, RIGHT: 30, DOWN: 20, LEFT: 5}, seed)
    assert mirror_pair(pixels, classes) == (1, 3)


@pytest.mark.parametrize("counts", [{UP: 30, DOWN: 8}, {RIGHT: 30, UP: 8}, {RIGHT: 9, LEFT: 1}])
def test_other_classes_and_a_lone_image_are_no_pair(counts):
    assert mirror_pair(*arrows(counts, 0)) is None


def test_blank_images_are_no_pair():
    assert mirror_pair(np.zeros((12, 32, 32, 3), np.uint8), np.arange(12) % 2) is None

import numpy as np
import pytest
from pictures import arrows

from tailwise.stats.splits import Labels
from tailwise.stats.symmetry import has_no_up, is_handed, mirrored, swapped_pair

RIGHT, DOWN, LEFT, UP = 0, 90, 180, 270


def mirror_pair(pixels, classes):
    return swapped_pair(pixels, classes, mirrored)


@pytest.mark.parametrize("seed", range(3))
def test_left_and_right_arrows_are_found_among_other_classes(seed):
    pixels, classes = arrows({UP: 1, RIGHT: 30, DOWN: 20, LEFT: 5}, seed)
    assert mirror_pair(pixels, classes) == (1, 3)


@pytest.mark.parametrize("counts", [{UP: 30, DOWN: 8}, {RIGHT: 30, UP: 8}, {RIGHT: 9, LEFT: 1}])
def test_other_classes_and_a_lone_image_are_no_pair(counts):
    assert mirror_pair(*arrows(counts, 0)) is None


def test_blank_images_are_no_pair():
    assert mirror_pair(np.zeros((12, 32, 32, 3), np.uint8), np.arange(12) % 2) is None


@pytest.mark.parametrize(("counts", "handed"), [({RIGHT: 30, UP: 10}, True), ({UP: 30, DOWN: 10}, False)])
def test_a_class_that_always_faces_one_way_is_handed(counts, handed):
    pixels, classes = arrows(counts, 0)
    assert is_handed(pixels, Labels.of(classes)) == handed


def test_only_classes_that_lie_every_way_have_no_up():
    pixels, directions = arrows(dict.fromkeys(range(0, 360, 30), 8), 0)
    assert has_no_up(pixels, Labels.of(np.arange(len(pixels)) % 2))
    assert not has_no_up(pixels, Labels.of(directions // 3))  # the set as a whole has none, but each class has
    assert not has_no_up(pixels[::8], Labels.of(np.arange(12) % 2))  # too few to tell

import numpy as np

from tailwise.stats.splits import WHOLE, Labels, Split


def test_folds_keep_groups_whole_and_mark_what_cannot_be_tested():
    classes = np.array([0] * 50 + [1] * 10 + [2] * 3 + [3])
    groups = np.array([*np.arange(60) // 2, 99, 99, 99, -1])
    split = Split.draw(Labels.of(classes, groups), seed=0)
    assert all(len(set(split.folds[groups == group])) == 1 for group in set(groups))
    assert np.bincount(split.folds[classes == 1]).tolist() == [2] * 5
    assert split.testable.tolist() == [True] * 60 + [False] * 4
    assert len(split.training(WHOLE)) == 64

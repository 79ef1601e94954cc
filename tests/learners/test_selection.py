import numpy as np
import pytest
from blobs import held_out

from tailwise.learners.base import Candidate
from tailwise.learners.selection import select_candidate
from tailwise.stats.bursts import Bursts

CLASSES = np.array([0] * 80 + [1] * 20 + [1] * 50)


def select(*logits):
    predictions = [held_out(each, CLASSES, active=np.arange(150) >= 100) for each in logits]
    candidates = [Candidate(method="", head=None, held_out=each, features=None) for each in predictions]
    return select_candidate(candidates, Bursts(np.zeros(0)), cross_validated=True)


def test_the_comparison_is_balanced_and_ignores_actively_sampled_rows():
    right = 4 * np.eye(2)[CLASSES]
    half_of_the_rare_wrong, active_wrong = right.copy(), right.copy()
    half_of_the_rare_wrong[80:90] *= -1
    active_wrong[100:] *= -1
    better, worse = select(half_of_the_rare_wrong, active_wrong), select(active_wrong, half_of_the_rare_wrong)
    assert (better.comparison.labels_only, better.comparison.with_pool) == (pytest.approx(0.75), 1.0)
    assert better.best is better.candidates[1] and better.verdict.startswith("The pool helped")
    assert worse.best is worse.candidates[0] and worse.verdict.startswith("The pool hurt")
    assert worse.verdict.endswith("uses the labels alone.")
    assert select(right, right).verdict.startswith("The labels are too few to tell")

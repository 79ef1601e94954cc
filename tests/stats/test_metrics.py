import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_score

from tailwise.stats.metrics import class_scores, summary_scores


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labels, predictions = random.choice(4, 200, p=[0.7, 0.2, 0.1, 0]), random.choice(4, 200, p=[0.5, 0.3, 0, 0.2])
    ours = summary_scores(labels, predictions, list("abcd"))
    assert ours["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, predictions))
    assert ours["macro_f1"] == pytest.approx(f1_score(labels, predictions, labels=[0, 1, 2], average="macro"))
    precisions = precision_score(labels, predictions, average=None, zero_division=0)
    assert [scored["precision"] for scored in ours["per_class"].values()] == pytest.approx(precisions)


def test_a_missing_guess_counts_against_recall_alone():
    truth, guessed = np.array([0, 0, 0, 0, 1, 1, -1]), np.array([0, 0, 1, -1, 1, -1, 0])
    precision, recall, f1, _ = (column.tolist() for column in class_scores(truth, guessed, 3))
    assert (precision, recall, f1) == ([2 / 3, 1 / 2, 0], [1 / 2, 1 / 2, 0], [4 / 7, 1 / 2, 0])

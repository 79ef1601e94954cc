import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tailwise import TailwiseClassifier


@parametrize_with_checks([TailwiseClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_the_pool_beats_class_weighted_logistic_regression():
    X, truth = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    (X, test), (truth, test_truth) = np.split(X[order], [1200]), np.split(truth[order], [1200])
    y = np.full(len(X), -1)
    for digit, count in enumerate([40, 30, 20, 14, 10, 7, 5, 4, 3, 2]):
        y[np.flatnonzero(truth == digit)[:count]] = digit
    ours = make_pipeline(MinMaxScaler(), TailwiseClassifier()).fit(X, y)
    plain = make_pipeline(MinMaxScaler(), LogisticRegression(class_weight="balanced")).fit(X[y >= 0], y[y >= 0])
    score, floor = (balanced_accuracy_score(test_truth, model.predict(test)) for model in (ours, plain))
    assert score > floor + 0.03
    assert ours[-1].classes_.tolist() == list(range(10))
    assert np.abs(ours[-1].pool_mix_ - 0.1).sum() / 2 < 0.15


@pytest.mark.parametrize("kind", [object, str])
def test_named_classes_and_the_pool_prior(kind):
    random = np.random.default_rng(0)
    truth = np.array([0] * 40 + [1] * 40 + [0] * 900 + [1] * 100)
    X = random.normal(size=(len(truth), 4)) + 2 * np.eye(4)[truth] + 5
    y = np.array(["cat"] * 40 + ["dog"] * 40 + [-1] * 1000, dtype=kind)
    balanced, pool = (
        TailwiseClassifier(prior).fit(X, y, groups=np.arange(1080) // 2) for prior in ("balanced", "pool")
    )
    assert balanced.classes_.tolist() == ["cat", "dog"]
    assert pool.predict_proba(X[80:])[:, 1].mean() == pytest.approx(0.1, abs=0.04)
    assert balanced.predict_proba(X[80:])[:, 1].mean() > 0.15


def test_no_labels_is_an_error():
    with pytest.raises(ValueError, match="two classes or more"):
        TailwiseClassifier().fit(np.eye(4), [-1] * 4)


@pytest.mark.parametrize("names", [[0, 1, -1], ["cat", "dog", -1]])
def test_the_score_passes_over_unlabeled_rows(names):
    X = np.random.default_rng(0).normal(size=(60, 2)) + 10 * np.eye(2)[np.arange(60) % 2]
    y = np.array(names, object if "cat" in names else int)[np.r_[np.arange(20) % 2, [2] * 40]]
    model = TailwiseClassifier().fit(X, y)
    y[0] = names[1]
    assert model.score(X, y) == 19 / 20
    assert model.score(X, y, sample_weight=np.r_[19, np.ones(59)]) == 0.5

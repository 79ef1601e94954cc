"""The default learner as a scikit-learn estimator, over embeddings of anything."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from tailwise.learners.base import Data
from tailwise.learners.frozen import FrozenLearner, pool_limit
from tailwise.learners.selection import fit_and_select
from tailwise.stats.splits import Labels

_FLOATS = [np.float64, np.float32, np.float16]
_CHUNK = 8192


class TailwiseClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier from a few imbalanced labels and an unlabeled pool of unknown class mix.

    In `fit`, `y` is -1 where a row is unlabeled. Labels that are only -1 and 1 are read as two classes.

    Parameters
    ----------
    prior : {"balanced", "pool"}
        The class mix that predictions assume: equal classes, or the pool's as estimated (the labels' with no pool).
    random_state : int, RandomState or None
        Decides the folds, and the sample that is taken of a very large pool.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_, intercept_ : ndarray of shape (n_classes, n_features) and (n_classes,)
    pool_mix_ : ndarray of shape (n_classes,), or None
        The estimated share of each class among the unlabeled rows.
    verdict_ : str
        Whether the pool helped, by cross-validation, and which model was kept.
    """

    def __init__(self, prior: str = "balanced", random_state: Any = 0) -> None:
        self.prior = prior
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "TailwiseClassifier":
        """Learn from the labeled and the unlabeled rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The class of each row, or -1.
        groups : array-like of shape (n_samples,), optional
            Rows with equal groups, such as one camera's or one patient's, are held out together.
        """
        if self.prior not in ("balanced", "pool"):
            raise ValueError(f"prior must be 'balanced' or 'pool', not {self.prior!r}.")
        features, targets = validate_data(self, X, y, dtype=_FLOATS)
        check_consistent_length(targets, groups)
        unlabeled = _is_unlabeled(targets)
        if targets.dtype.kind in "if" and set(np.unique(targets).tolist()) == {-1, 1}:
            unlabeled[:] = False
        known = (
            np.array(targets[~unlabeled].tolist())
            if targets.dtype == object and unlabeled.any()
            else targets[~unlabeled]
        )
        check_classification_targets(known)
        self.classes_, labels = np.unique(known, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"Labeled rows of two classes or more are needed, but got {len(self.classes_)} class.")
        if groups is not None:
            groups = np.unique(np.asarray(groups)[~unlabeled], return_inverse=True)[1]
        random = check_random_state(self.random_state)
        pool = random.permutation(np.flatnonzero(unlabeled))[: pool_limit(len(self.classes_))]
        data = Data(features[np.r_[np.flatnonzero(~unlabeled), pool]], Labels.of(labels, groups))
        seed = random.randint(2**31 - 1)
        selection = fit_and_select([FrozenLearner(seed=seed)], data, seed=seed)
        head, prior = selection.best.head, selection.best.pool_prior
        self.pool_mix_, self.verdict_ = None if prior is None else prior.shares.numpy(), selection.verdict
        self.coef_, self.intercept_ = head.weight.astype(float), head.bias.astype(float)
        if self.prior == "pool":
            self.intercept_ += np.log(np.bincount(labels) if self.pool_mix_ is None else self.pool_mix_)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self._logits(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        features = self._checked(X)
        # A block at a time, so that a million rows of a thousand classes need no 8 GB of logits.
        blocks = np.array_split(features, len(features) // _CHUNK + 1)
        return self.classes_[np.concatenate([(block @ self.coef_.T + self.intercept_).argmax(1) for block in blocks])]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy over the labeled rows."""
        predictions, targets = self.predict(X), column_or_1d(y)
        rows = ~_is_unlabeled(targets) | _is_unlabeled(self.classes_).any()
        if not rows.any():
            raise ValueError("No row of y has a label to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(accuracy_score(targets[rows].tolist(), predictions[rows].tolist(), sample_weight=weights))

    def _logits(self, X: ArrayLike) -> np.ndarray:
        return self._checked(X) @ self.coef_.T + self.intercept_

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=_FLOATS, reset=False)


def _is_unlabeled(y: np.ndarray) -> np.ndarray:
    return (y == -1) | (y == "-1")  # numpy makes text of a -1 that is listed among names

"""Which images a fast model may answer in place of a slow one, judged without labels by what the slow one believes."""

import numpy as np
import scipy

from tailwise.stats.calibration import softmax
from tailwise.stats.priors import likeliest_prior

LEAST_IMAGES = 100  # fewer cannot show a loss of a fraction of a point
FEW_IMAGES, PRIOR_ROUNDS = 10.0, 30  # added to each class's when its share is estimated, and the rounds of that EM
ONE_IMAGE = 0.5  # of the allowed loss: the most that one image counts for, or a rare class's would set the margin
LEAST_SENT, OVERTURNED = 0.1, 0.7  # of the images; of the usual margin of what the slow model adds
SENT_PER_DISPUTE = 3.5  # images that go on for each one on which the two models differ


def margins(logits: np.ndarray) -> np.ndarray:
    """The lead of each row's best class over its second."""
    return np.diff(np.partition(logits, -2, axis=1)[:, -2:], axis=1)[:, 0]


def least_margin(fast: np.ndarray, slow: np.ndarray, allowed_loss: float) -> float | None:
    """The least margin from which the fast model may answer, given both's logits for images that neither trained on.

    It may cost `allowed_loss` of balanced accuracy if it answers them all, and less in proportion if it answers fewer.
    """
    if len(fast) < LEAST_IMAGES:
        return None
    chances, rows = softmax(slow), np.arange(len(fast))
    classes, guesses, leads = chances.shape[1], fast.argmax(axis=1), margins(fast)
    prior = likeliest_prior(chances, np.ones(len(fast)), np.full(classes, FEW_IMAGES), PRIOR_ROUNDS)
    weights = 1 / (classes * len(fast) * (chances @ prior))  # what each image would count for among equal classes
    regrets = (chances.max(axis=1) - chances[rows, guesses]) * weights
    regrets = regrets.clip(max=ONE_IMAGE * allowed_loss)
    order = np.argsort(-leads)
    affordable = order[np.cumsum(regrets[order]) <= allowed_loss * (rows + 1) / len(rows)]
    # A sample has few images of the classes that the fast model knows least, and so may show none of its sure mistakes.
    # How often the two differ at any margin is known far better, and says how far up those mistakes reach.
    sent = SENT_PER_DISPUTE * np.average(guesses != chances.argmax(axis=1), weights=weights)
    if sent >= 1 or not len(affordable):
        return None
    # The sample also shares bursts with the training images. Its closest calls go on whatever they showed, unless the
    # slow model adds too little to overturn them.
    closest = min(np.quantile(leads, LEAST_SENT), OVERTURNED * np.median(margins(slow - fast)))
    return float(max(leads[affordable].min(), np.quantile(leads, sent), closest))


def imitating_temperature(fast: np.ndarray, slow: np.ndarray) -> float:
    """The temperature with which the fast model's probabilities are nearest to the slow one's."""
    targets = softmax(slow)

    def cross_entropy(log_temperature: float) -> float:
        return -float((targets * scipy.special.log_softmax(fast / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(scipy.optimize.minimize_scalar(cross_entropy, bounds=(-4, 4), options={"xatol": 0.005}).x))

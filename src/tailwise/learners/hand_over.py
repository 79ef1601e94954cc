"""Joining two models into a cascade, and finding how sure the fast one must be to answer alone."""

from dataclasses import replace

import numpy as np

from tailwise.learners.base import Data
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.predictors.cascade import CascadePredictor
from tailwise.stats.deferral import imitating_temperature, least_margin, margins
from tailwise.stats.outliers import OutlierDetector

ALLOWED_LOSS = 0.005  # of balanced accuracy, for the sake of speed


def hand_over(
    fast: BackbonePredictor,
    slow: BackbonePredictor,
    unseen: Data,
    fast_logits: np.ndarray,
    slow_logits: np.ndarray,
) -> tuple[CascadePredictor, float]:
    """The cascade, and the share of images that `fast` answers alone.

    `unseen` has the fast model's features, with a pool that it never trained on. The logits are for that pool.
    """
    blend = fast_logits + slow_logits
    margin = least_margin(fast_logits, blend, ALLOWED_LOSS)
    if margin is None:
        return CascadePredictor.around(slow, fast, None), 0.0
    detector = OutlierDetector.fit(unseen.labeled, unseen.labels, pool=unseen.pool)
    answered = (margins(fast_logits) >= margin) & (detector.scores(unseen.pool) <= 1)
    fast = replace(fast, detector=detector, temperature=imitating_temperature(fast_logits[answered], blend[answered]))
    return CascadePredictor.around(slow, fast, margin), float(answered.mean())

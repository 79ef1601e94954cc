"""What to label next."""

from typing import NamedTuple

import numpy as np


class Suggestion(NamedTuple):
    row: int
    guess: str
    reason: str


def choose(advisor, features, logits, distances, eligible, mix, n):
    from tailwise.analysis.calibration import calibrated

    p = calibrated(logits, advisor.temperature)
    rows = eligible
    rows = rows[np.argsort(p.max(1)[rows])[:n]]
    return [Suggestion(int(r), advisor.evidence.classes[p[r].argmax()], "the model is unsure") for r in rows]

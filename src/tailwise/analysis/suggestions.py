"""What to label next: the images that stand for the most doubt about rare classes.

Each pool image has a need: how torn the model is about it, times how rare its likely class is in the pool, as every
class counts equally in the score. A label is taken to settle its neighbours in proportion to their likeness. Images are
picked greedily for the need that they settle, so the list is varied and lone oddities are passed over.
"""

import heapq
from typing import NamedTuple

import numpy as np

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.calibration import calibrated
from tailwise.analysis.familiarity import CHUNK, directions, nearest_distances
from tailwise.core.strata import even_sample

CANDIDATES = 3000  # compared with each other, pair by pair
MAX_LABELED = 20_000  # that candidates are compared with
ROUND = 500  # picks from one draw of candidates
UNFAMILIAR_SHARE = 0.2  # enough to find a new class; a pool full of junk cannot take the rest
REACH = 2.0  # of a label, in usual distances from a pool image to the nearest labeled one


class Suggestion(NamedTuple):
    row: int
    guess: str
    reason: str


def choose(
    advisor: Advisor,
    features: np.ndarray,
    logits: np.ndarray,
    flagged: np.ndarray,
    rows: np.ndarray,
    mix: np.ndarray,
    n: int,
) -> list[Suggestion]:
    """Up to `n` of `rows`, best first. `flagged` marks the unfamiliar images, and `mix` is the pool's."""
    familiarity, random = advisor.familiarity, np.random.default_rng(len(advisor.evidence.labeled.labels))
    n = min(n, len(rows))
    if not n:
        return []
    need = np.concatenate(
        [_need(logits[part], advisor.temperature, mix) for part in np.split(rows, range(CHUNK, len(rows), CHUNK))]
    )
    unfamiliar = flagged[rows]
    need[unfamiliar] = np.maximum(need[unfamiliar], need.mean())  # the model's certainty means nothing there
    need += 0.01 * need.mean() + 1e-12
    labeled = advisor.evidence.labeled
    anchors = directions(labeled.features[even_sample(labeled.labels, MAX_LABELED)])
    picked: list[int] = []
    near_copy = familiarity.near_copy
    while len(picked) < n:
        free = np.setdiff1d(np.arange(len(rows)), picked)
        # Priority sampling: the needy are the likeliest candidates, and each speaks for those that were not drawn.
        priority = need[free] / random.random(len(free))
        order = np.argsort(-priority)
        drawn = np.sort(free[order[:CANDIDATES]])
        weights = np.maximum(need[drawn], priority[order[CANDIDATES]] if len(free) > CANDIDATES else 0)
        points = directions(features[rows[drawn]])
        gaps = nearest_distances(points, anchors)
        reach = REACH * max(float(np.median(gaps)), 1e-6)
        if picked:
            gaps = np.minimum(gaps, nearest_distances(points, directions(features[rows[picked]])))
        wanted = min(ROUND, n - len(picked))
        quota = np.ceil(UNFAMILIAR_SHARE * n) - unfamiliar[picked].sum() if near_copy == familiarity.near_copy else n
        found = drawn[_cover(points, weights, gaps, reach, near_copy, unfamiliar[drawn], quota, wanted)].tolist()
        picked += found
        if len(found) < wanted:  # only near-copies and junk are left, so lower the bar
            near_copy = near_copy / 4 if near_copy > 1e-6 else -np.inf
    chances = calibrated(logits[rows[picked]], advisor.temperature)
    counts = np.bincount(advisor.evidence.labeled.labels, minlength=len(mix))
    return [
        Suggestion(int(rows[index]), *_explain(advisor.evidence.classes, counts, own, bool(unfamiliar[index])))
        for index, own in zip(picked, chances, strict=True)
    ]


def _need(logits: np.ndarray, temperature: float, mix: np.ndarray) -> np.ndarray:
    second, first = np.partition(calibrated(logits, temperature), -2, axis=1)[:, -2:].T
    return (1 - first + second) * (calibrated(logits, temperature, mix) @ (1 / mix))


def _cover(
    points: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
    reach: float,
    near_copy: float,
    unfamiliar: np.ndarray,
    quota: float,
    wanted: int,
) -> list[int]:
    """Greedy weighted coverage. Gains only fall as picks are made, so most need not be worked out again."""
    apart = 1 - points @ points.T
    likeness, weights = np.exp(np.maximum(apart / -reach, -30)), weights.astype(np.float32)
    covered, blocked = np.exp(np.maximum(gaps / -reach, -30)), gaps < near_copy
    queue = sorted((-gain, index) for index, gain in enumerate((np.maximum(likeness - covered, 0) @ weights).tolist()))
    picks: list[int] = []
    while queue and len(picks) < wanted:
        _, index = heapq.heappop(queue)
        if blocked[index] or (unfamiliar[index] and quota < 1):
            continue
        gain = float(np.maximum(likeness[index] - covered, 0) @ weights)
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, index))
            continue
        picks.append(index)
        quota -= unfamiliar[index]
        covered = np.maximum(covered, likeness[index])
        blocked |= apart[index] < near_copy
    return picks


def _explain(classes: list[str], counts: np.ndarray, chances: np.ndarray, unfamiliar: bool) -> tuple[str, str]:
    first, second = np.argsort(-chances, kind="stable")[:2]
    guess, labels = classes[first], f"{counts[first]:,} label{'s' * int(counts[first] != 1)}"
    if unfamiliar:
        return guess, "unlike anything labeled: perhaps a new class"
    if counts[first] <= np.median(counts) and counts[first] < counts.max() / 2:
        return guess, f"may be {guess}, a rare class with {labels}"
    if chances[first] - chances[second] < 0.5:
        return guess, f"could be {guess} ({chances[first]:.0%}) or {classes[second]} ({chances[second]:.0%})"
    return guess, f"adds variety to {guess}, which has {labels}"

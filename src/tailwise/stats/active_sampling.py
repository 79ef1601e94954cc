"""What to label next: the images that stand for the most doubt about rare classes.

Each pool image has a need: how torn the model is about it, times how rare its likely class is in the pool, as every
class counts equally in the score. A label is taken to settle its neighbours in proportion to their likeness. Images are
picked greedily for the need that they settle, so the list is varied and lone oddities are passed over.
"""

import heapq
from typing import NamedTuple

import numpy as np

from tailwise.stats.calibration import softmax
from tailwise.stats.outliers import CHUNK, directions, nearest_distances
from tailwise.stats.splits import Labels
from tailwise.stats.strata import stratified_sample

CANDIDATES = 3000  # compared with each other, pair by pair
MAX_LABELED = 20_000  # that candidates are compared with
ROUND = 500  # picks from one draw of candidates
UNFAMILIAR_SHARE = 0.2  # enough to find a new class; a pool full of junk cannot take the rest
REACH = 2.0  # of a label, in usual distances from a pool image to the nearest labeled one


def choose_rows(
    labeled: np.ndarray,
    labels: Labels,
    features: np.ndarray,
    logits: np.ndarray,
    outlier_scores: np.ndarray,
    *,
    rows: np.ndarray,
    prior: np.ndarray,
    copy_distance: float,
    n: int,
) -> np.ndarray:
    """Up to `n` of the pool's `rows`, best first. `labeled` are the labels' features, and `prior` is the pool's."""
    random, n = np.random.default_rng(len(labels)), min(n, len(rows))
    if not n:
        return rows[:0]
    need = np.concatenate([_need(logits[part], prior) for part in np.split(rows, range(CHUNK, len(rows), CHUNK))])
    unfamiliar = outlier_scores[rows] > 1
    need[unfamiliar] = np.maximum(need[unfamiliar], need.mean())  # the model's certainty means nothing there
    need += 0.01 * need.mean() + 1e-12
    anchors = directions(labeled[stratified_sample(labels.classes, MAX_LABELED)])
    picked: list[int] = []
    near_copy = copy_distance
    while len(picked) < n:
        free = np.setdiff1d(np.arange(len(rows)), picked)
        places, weights = draw_candidates(need[free], CANDIDATES, random)
        drawn = free[places]
        points = directions(features[rows[drawn]])
        gaps = nearest_distances(points, anchors)
        reach = reach_of(gaps)
        if picked:
            gaps = np.minimum(gaps, nearest_distances(points, directions(features[rows[picked]])))
        wanted = min(ROUND, n - len(picked))
        quota = np.ceil(UNFAMILIAR_SHARE * n) - unfamiliar[picked].sum() if near_copy == copy_distance else n
        limits = _Limits(near_copy, unfamiliar[drawn], quota)
        found = drawn[cover(points, weights, gaps, reach, wanted, limits=limits)].tolist()
        picked += found
        if len(found) < wanted:  # only near-copies and junk are left, so lower the bar
            near_copy = near_copy / 4 if near_copy > 1e-6 else -np.inf
    return rows[picked]


def _need(logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    second, first = np.partition(softmax(logits), -2, axis=1)[:, -2:].T
    return (1 - first + second) * (softmax(logits, prior) @ (1 / prior))


def draw_candidates(need: np.ndarray, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows and weights by priority sampling: the needy are the likeliest, and speak for those that were not drawn."""
    priority = need / random.random(len(need))
    if len(need) <= count:
        return np.arange(len(need)), need
    order = np.argpartition(-priority, count)
    drawn = np.sort(order[:count])
    return drawn, np.maximum(need[drawn], priority[order[count]])


def reach_of(gaps: np.ndarray) -> float:
    return REACH * max(float(np.median(gaps)), 1e-6)


def first_rows(points: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """With no labels: up to `n` of the unit `points` that stand for all of them, and how many lie nearest to each."""
    picked: list[int] = []
    parts = np.array_split(np.arange(len(points)), -(-len(points) // CANDIDATES))
    for part, share in zip(parts, np.array_split(np.arange(min(n, len(points))), len(parts)), strict=True):
        gaps = nearest_distances(points[part], points[picked]) if picked else np.ones(len(part), np.float32)
        picked += part[cover(points[part], np.ones(len(part)), gaps, reach_of(gaps), len(share))].tolist()
    nearest = np.concatenate([(points[part] @ points[picked].T).argmax(axis=1) for part in parts])
    return np.array(picked), np.bincount(nearest, minlength=len(picked))


class _Limits(NamedTuple):
    near_copy: float  # the least distance from a pick to a label or another pick
    unfamiliar: np.ndarray
    quota: float  # of unfamiliar picks


def cover(
    points: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
    reach: float,
    wanted: int,
    *,
    prices: np.ndarray | None = None,
    limits: _Limits | None = None,
) -> list[int]:
    """Greedy weighted coverage for the price. `gaps` are the distances from the unit `points` to the nearest label.

    Gains only fall as picks are made, so most need not be worked out again.
    """
    near_copy, unfamiliar, quota = limits or _Limits(-np.inf, np.zeros(len(points), bool), 0)
    prices = np.ones(len(points), np.float32) if prices is None else prices
    apart = 1 - points @ points.T
    likeness, weights = np.exp(np.maximum(apart / -reach, -30)), weights.astype(np.float32)
    covered, blocked = np.exp(np.maximum(gaps / -reach, -30)), gaps < near_copy
    gains = np.maximum(likeness - covered, 0) @ weights / prices
    queue = sorted((-gain, index) for index, gain in enumerate(gains.tolist()))
    picks: list[int] = []
    while queue and len(picks) < wanted:
        _, index = heapq.heappop(queue)
        if blocked[index] or (unfamiliar[index] and quota < 1):
            continue
        gain = float(np.maximum(likeness[index] - covered, 0) @ weights / prices[index])
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, index))
            continue
        picks.append(index)
        quota -= unfamiliar[index]
        covered = np.maximum(covered, likeness[index])
        blocked |= apart[index] < near_copy
    return picks


def explain_choice(classes: list[str], counts: np.ndarray, logits: np.ndarray, unfamiliar: bool) -> tuple[str, str]:
    """An image's likeliest class, and why it is worth a label."""
    chances = softmax(logits[None])[0]
    first, second = np.argsort(-chances, kind="stable")[:2]
    guess, labels = classes[first], f"{counts[first]:,} label{'s' * int(counts[first] != 1)}"
    if unfamiliar:
        return guess, "unlike anything labeled: perhaps a new class"
    if counts[first] <= np.median(counts) and counts[first] < counts.max() / 2:
        return guess, f"may be {guess}, a rare class with {labels}"
    if chances[first] - chances[second] < 0.5:
        return guess, f"could be {guess} ({chances[first]:.0%}) or {classes[second]} ({chances[second]:.0%})"
    return guess, f"adds variety to {guess}, which has {labels}"

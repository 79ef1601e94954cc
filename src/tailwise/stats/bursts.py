"""Finding the bursts among the labels, so that cross-validation can keep each on one side.

Each class is clustered, and the trees are cut where a label is as far from the nearest label of another cluster as a
pool image is from its nearest label: nearest-neighbour distance matching (Milà et al., 2022).
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy

from tailwise.stats.outliers import OutlierDetector, directions
from tailwise.stats.splits import Labels
from tailwise.stats.strata import fixed_sample

SAMPLE = 1500  # labels, and pool images, whose distances are compared
LARGEST_TREE = 4000  # labels that are clustered at once, as memory grows with their square
WIDTH = 1024  # wider features are projected to this, as whitening costs its cube
SHRINKAGE = 0.1  # of the mean variance, added to that of each axis before whitening
LEAST_LABELS, LEAST_POOL = 12, 50  # fewer images say too little about their distances
# Remoteness is the share of pool images that lie nearer to a label than a held-out label does: a half, if all is even.
SUSPECT, NEARLY_MATCHED, MATCHED, TOO_REMOTE = 0.25, 0.4, 0.5, 0.6
# The labels' own yardstick is the likeness of the nearest label of another class, which is surely of another burst.
SUSPECT_LIKENESS = 1.5  # yardsticks; a nearest label of the same class that is this alike suggests bursts
# It must also lie within this share of the usual distance in a class: less where a few labels leave much to chance.
NEAR, VERY_NEAR, ENOUGH_LABELS = 0.7, 0.3, 60
USUAL_MARGIN, LEAST_MARGIN = 0.4, 0.15  # yardsticks by which a burst is more alike than its class
STRAY = 0.4  # of the usual size of a burst
ONE_BURST = 0.8  # of the height of the cut: a class that is whole below it is not split

Hints = Callable[[], Mapping[str, np.ndarray]]  # called only if bursts are suspected, as it may read files


@dataclass(frozen=True)
class Bursts:
    groups: np.ndarray  # the labels' own groups, and a new one for each burst
    count: int = 0
    images: int = 0
    clues: tuple[str, ...] = ()  # the hints that were borne out

    def describe(self) -> str:
        clues = " and ".join([*self.clues, "looks"])
        found = f"{self.images:,} of the {len(self.groups):,} labeled images come in {self.count:,} bursts or sets"
        return f"{found} of look-alikes, found by their {clues}. Each is held out as a whole." if self.count else ""


def find_bursts(features: np.ndarray, labels: Labels, pool: np.ndarray, hints: Hints = dict) -> Bursts:
    """Among the labels that have no group, from features or from pixels.

    Each of `hints` gives one number to images that may belong together.
    """
    if (labels.groups >= 0).all() or len(labels) < LEAST_LABELS:
        return Bursts(labels.groups)
    hints = functools.cache(hints)
    if features.ndim > 2:
        features, pool = _thumbnails(features), _thumbnails(pool[fixed_sample(len(pool), SAMPLE)])
    unmatched = _cluster(_Neighbours(features, labels, pool[:0]), labels, hints)
    if len(pool) < LEAST_POOL:
        return unmatched
    # A pool of something else, or from another site, is far from every label, bursts or none.
    pool = pool[fixed_sample(len(pool), SAMPLE)]
    detector = OutlierDetector.fit(features, replace(labels, groups=unmatched.groups))
    if detector.inlier_weights(detector.scores(pool)).min() < 1:
        return unmatched
    neighbours = _Neighbours(features, labels, pool)
    matched = _cluster(neighbours, labels, hints)
    return unmatched if matched.count and neighbours.remoteness(matched.groups) < NEARLY_MATCHED else matched


def _cluster(neighbours: "_Neighbours", labels: Labels, hints: Hints) -> Bursts:
    alone, loose = labels.groups.max() + 1 + np.arange(len(labels)), labels.groups < 0
    start = np.where(loose, alone, labels.groups)
    clues: tuple[str, ...] = ()
    if not neighbours.suspect(start):
        return Bursts(labels.groups)
    for name, hint in hints().items():
        _, first, members = np.unique(
            hint * labels.num_classes + labels.classes, return_index=True, return_inverse=True
        )
        hinted = np.where(loose & (hint >= 0), alone[first][members], start)
        if not clues and neighbours.bears_out(hinted):
            start, clues = hinted, (name,)
    trees = [
        _Tree(neighbours.points, rows, start)
        for index in range(labels.num_classes)
        for rows in _chunks(np.flatnonzero(loose & (labels.classes == index)))
        if len(rows) > 1
    ]

    def cut(height: float) -> np.ndarray:
        groups = start.copy()
        for tree in trees:
            groups[tree.rows] = tree.cut(height)
        return groups

    low, high = 0.0, neighbours.height(LEAST_MARGIN if neighbours.has_pool else USUAL_MARGIN)
    while neighbours.has_pool and high - low > 0.002:
        middle = (low + high) / 2
        low, high = (middle, high) if neighbours.remoteness(cut(middle)) < MATCHED else (low, middle)
    groups = _without_strays(cut(high), neighbours.points, trees)
    in_burst = loose & (np.bincount(groups)[groups] > 1)
    count = len(np.unique(groups[in_burst]))
    return Bursts(np.where(in_burst, groups, labels.groups), count, int(in_burst.sum()), clues)


class _Neighbours:
    """Cosine distances after whitening, which brings out what frames share beside their class, such as a background."""

    def __init__(self, features: np.ndarray, labels: Labels, pool: np.ndarray) -> None:
        self.has_pool, self.classes = bool(len(pool)), labels.classes
        self.asked = fixed_sample(len(labels), SAMPLE)
        self.class_weights = labels.weights()[self.asked]
        self.points, pool = _whitened(features, pool, self.asked)
        self.distances = 1 - self.points[self.asked] @ self.points.T
        self.yardstick = 1 - float(np.median(self._nearest_outside(labels.classes)[0]))
        self.class_distance = float(np.median(self.distances[labels.classes[self.asked, None] == labels.classes]))
        likeness = pool @ self.points.T
        reference, nearest_class = 1 - likeness.max(axis=1), labels.classes[likeness.argmax(axis=1)]
        # Classes differ in how tight they are, and the pool has its own share of each.
        by_class = (reference[nearest_class == index] for index in range(labels.num_classes))
        self.references = [np.sort(own if len(own) >= 5 else reference) for own in by_class]

    def height(self, margin: float) -> float:
        return self.class_distance - margin * self.yardstick

    def suspect(self, groups: np.ndarray) -> bool:
        if self.has_pool:
            # Class by class, as one with many labels and few pool images is nearest to far images of the others.
            return self.remoteness(groups, self.class_weights) < SUSPECT
        nearest = np.median(self._nearest_outside(groups)[0])
        limit = NEAR if len(groups) >= ENOUGH_LABELS else VERY_NEAR
        return bool(nearest < limit * self.class_distance and 1 - nearest > SUSPECT_LIKENESS * self.yardstick)

    def _nearest_outside(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outside = np.where((groups[self.asked, None] == groups) & (groups >= 0), np.inf, self.distances)
        outside[np.arange(len(self.asked)), self.asked] = np.inf
        return outside.min(axis=1), outside.argmin(axis=1)

    def remoteness(self, groups: np.ndarray, weights: np.ndarray | None = None) -> float:
        distances, nearest = self._nearest_outside(groups)
        references = (self.references[index] for index in self.classes[nearest])
        nearer = [own.searchsorted(one) / len(own) for own, one in zip(references, distances, strict=True)]
        return float(np.average(nearer, weights=weights))

    def bears_out(self, hinted: np.ndarray) -> bool:
        """Whether nearest neighbours share a hinted group far more than by chance, and the groups are not too wide."""
        _, nearest = self._nearest_outside(np.arange(len(hinted)))
        chance = (np.bincount(hinted)[hinted] - 1) / (np.bincount(self.classes)[self.classes] - 1).clip(1)
        shared = np.mean(hinted[self.asked] == hinted[nearest])
        limit = TOO_REMOTE + 0.5 / np.sqrt(len(np.unique(hinted)))  # a few groups leave the remoteness to chance
        return bool(shared > chance.mean() + 0.25 and (not self.has_pool or self.remoteness(hinted) < limit))


class _Tree:
    """Average linkage, which does not chain from one burst into the next as single linkage does."""

    def __init__(self, points: np.ndarray, rows: np.ndarray, start: np.ndarray) -> None:
        self.rows, self.start = rows, start[rows]
        distances = (1 - points[rows] @ points[rows].T).clip(0) * (self.start[:, None] != self.start)
        self.merges = scipy.cluster.hierarchy.average(scipy.spatial.distance.squareform(distances, checks=False))

    def cut(self, height: float) -> np.ndarray:
        # A class keeps two clusters, so that it can be tested, unless it is plainly one burst.
        height = min(height, max(self.merges[-1, 2] - 1e-6, height * ONE_BURST))
        clusters = scipy.cluster.hierarchy.fcluster(self.merges, height, "distance")
        _, first, members = np.unique(clusters, return_index=True, return_inverse=True)
        return self.start[first][members]


def _without_strays(groups: np.ndarray, points: np.ndarray, trees: list[_Tree]) -> np.ndarray:
    """A blurred or distant frame is left out of its burst, and would leak it. It joins its nearest label's."""
    sizes = np.bincount(groups)[groups]
    is_stray, groups = sizes <= STRAY * np.median(sizes), groups.copy()
    for tree in trees:
        strays, others = tree.rows[is_stray[tree.rows]], tree.rows[~is_stray[tree.rows]]
        if len(set(groups[others].tolist())) > 1:
            groups[strays] = groups[others[(points[strays] @ points[others].T).argmax(axis=1)]]
    return groups


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    """In the order of the files, where the frames of a burst tend to lie together."""
    return np.array_split(rows, len(rows) // LARGEST_TREE + 1)


def _whitened(labeled: np.ndarray, pool: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = np.concatenate([labeled, pool] if len(pool) else [labeled], dtype=np.float32)
    if points.shape[1] > WIDTH:
        points = points @ np.random.default_rng(0).standard_normal((points.shape[1], WIDTH), np.float32)
    fitted = np.r_[sample, len(labeled) : len(points)]
    points -= points[fitted].mean(axis=0)
    variances, axes = np.linalg.eigh((points[fitted].T @ points[fitted]).astype(float))
    # With fewer images than axes, plain whitening would make all of them equally far apart.
    floor = variances.mean() * SHRINKAGE * max(1, 2 * points.shape[1] / len(fitted)) ** 2 + 1e-12
    points = directions(points @ (axes / np.sqrt(variances.clip(0) + floor)).astype(np.float32))
    return points[: len(labeled)], points[len(labeled) :]


def _thumbnails(pixels: np.ndarray) -> np.ndarray:
    """Features of square uint8 images: 16 by 16 of them, without their brightness and contrast."""
    starts = np.unique(np.arange(16) * pixels.shape[1] // 16)
    sums = (np.add.reduceat(np.add.reduceat(image, starts, 0, float), starts, 1).ravel() for image in pixels)
    areas = np.outer(*[np.diff([*starts, pixels.shape[1]])] * 2).repeat(3)
    small = np.array(list(sums), np.float32).reshape(len(pixels), len(areas)) / areas
    small -= small.mean(axis=1, keepdims=True)
    return small / (small.std(axis=1, keepdims=True) + 1)

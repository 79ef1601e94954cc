"""Telling images that are unlike anything labeled, by their distance to the nearest class centre."""

from dataclasses import dataclass

import numpy as np

from tailwise.stats.splits import Labels
from tailwise.stats.strata import rank_in_class

FALSE_ALARMS = 0.05  # the share of ordinary images that the limit is set to flag
NEAR_COPY = 0.15  # of the usual distance within a class; re-saved and slightly shifted copies fall below it
CLASS_SAMPLE = 500  # labels that are enough to place a class
MIN_EXAMPLES = 10  # fewer cannot place a limit
CLIP = 3.0  # standard deviations, beyond which a pool image is taken for one of an unknown class
CHUNK = 4096  # rows at a time, which bounds memory
NO_ROWS = np.zeros((0, 0), np.float32)


def directions(features: np.ndarray) -> np.ndarray:
    features = np.asarray(features, np.float32)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


def nearest_distances(features: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The cosine distance from each row to the nearest of `anchors`, which have length one."""
    nearest = np.empty(len(features), np.float32)
    for start in range(0, len(features), CHUNK):
        part = slice(start, start + CHUNK)
        nearest[part] = 1 - (directions(features[part]) @ anchors.T).max(axis=1)
    return nearest


@dataclass(frozen=True)
class OutlierDetector:
    centres: np.ndarray
    limit: float | None  # None where the labels were too few to place one
    near_copy: float  # the distance under which two images show the same thing
    sample_size: int  # of the labels behind the limit

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        labels: Labels,
        val: np.ndarray = NO_ROWS,
        pool: np.ndarray = NO_ROWS,
        foreign_share: float = 0.0,
    ) -> "OutlierDetector":
        """Labels that the encoder saw huddle closer than new images do, so give it some of those: `val` or `pool`.

        `foreign_share` is how much of the pool another model took for images of no known class.
        """
        sampled = rank_in_class(labels.classes, np.random.default_rng(0).random(len(labels))) < CLASS_SAMPLE
        classes = [np.flatnonzero(sampled & (labels.classes == index)) for index in range(labels.num_classes)]
        members = [directions(features[rows]) for rows in classes]
        centres = directions(np.array([points.sum(axis=0) for points in members]))
        apart = [1 - points @ points.T for points in members]
        within = np.concatenate([pairs[np.triu_indices(len(pairs), 1)] for pairs in apart])
        near_copy = NEAR_COPY * float(np.median(within)) if len(within) else 1e-3
        distances, weights = [], []
        for index, (rows, points, pairs) in enumerate(zip(classes, members, apart, strict=True)):
            # A new image has no burst or near-copy among the labels, so each label is measured without its own.
            groups = labels.groups[rows]
            others = (pairs > near_copy) & ((groups[:, None] != groups) | (groups < 0))
            np.fill_diagonal(others, False)
            likeness = points @ centres.T
            likeness[:, index] = (points * directions(others @ points)).sum(axis=1)
            usable = others.any(axis=1) & ~labels.active[rows]
            distances.append(1 - likeness.max(axis=1)[usable])
            # Rare classes lie farther from their centres, and may be common in the next folder.
            weights.append(np.full(usable.sum(), max(len(rows), 1) ** -0.5))
        samples = [(np.concatenate(distances), np.concatenate(weights))]
        new = nearest_distances(val, centres)
        if len(new) < MIN_EXAMPLES:
            new = _main_mode(np.sort(nearest_distances(pool, centres))[: round(len(pool) * (1 - foreign_share))])
        samples.append((new, np.ones(len(new))))
        limits = [_upper_limit(*sample) for sample in samples if len(sample[0]) >= MIN_EXAMPLES]
        return cls(centres, max(limits, default=None), near_copy, len(labels))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Each row's distance over the limit, so that an outlier scores above 1."""
        return nearest_distances(features, self.centres) / np.float32(self.limit or np.inf)

    def inlier_weights(self, scores: np.ndarray) -> np.ndarray:
        """How far each image of a set counts as one of a known class.

        All do while false alarms can explain the outliers. Beyond that only the excess is taken away, as dropping every
        outlier would undercount the classes that draw false alarms.
        """
        flagged = scores > 1
        size, count = max(len(flagged), 1), int(flagged.sum())
        # The limit came from a sample, and the set is one too.
        by_chance = 2 * FALSE_ALARMS + 3 * np.sqrt(FALSE_ALARMS * (1 / size + 1 / self.sample_size))
        false_alarms = FALSE_ALARMS * max(size - count, 1) / count if count > by_chance * size else 1
        return np.where(flagged, false_alarms, 1).astype(np.float32)


def _main_mode(distances: np.ndarray) -> np.ndarray:
    """A pool's sorted distances without those of an unknown class, by clipping from the nearest half outwards."""
    lengths = np.sqrt(distances.clip(0))  # Euclidean, and so close to normal
    kept, wider = 0, (len(lengths) + 1) // 2
    while wider > kept:
        kept = wider
        wider = int(np.searchsorted(lengths, lengths[:kept].mean() + CLIP * lengths[:kept].std(), "right"))
    return np.square(lengths[:kept])


def _upper_limit(distances: np.ndarray, weights: np.ndarray) -> float:
    level = min(1.0, (1 - FALSE_ALARMS) * (1 + 1 / len(distances)))  # the conformal correction for a small sample
    return float(np.quantile(distances, level, weights=weights, method="inverted_cdf")) + 1e-5

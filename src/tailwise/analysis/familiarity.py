"""Telling images that are unlike anything labeled, by their distance to the nearest class centre."""

import numpy as np

from tailwise.analysis.evidence import Evidence

FALSE_ALARMS = 0.05  # the share of ordinary images that the limit is set to flag
NEAR_COPY = 0.15  # of the usual distance within a class; re-saved and slightly shifted copies fall below it
CLASS_SAMPLE = 500  # labels that are enough to place a class
MIN_EXAMPLES = 10  # fewer cannot place a limit
CLIP = 3.0  # standard deviations
CHUNK = 4096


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


class Familiarity:
    def __init__(self, evidence: Evidence) -> None:
        labeled = evidence.labeled
        order = np.lexsort((np.random.default_rng(0).random(len(labeled.labels)), labeled.labels))
        classes = [rows[:CLASS_SAMPLE] for rows in np.split(order, np.flatnonzero(np.diff(labeled.labels[order])) + 1)]
        members = [directions(labeled.features[rows]) for rows in classes]
        self.centres = directions(np.array([points.sum(axis=0) for points in members]))
        apart = [1 - points @ points.T for points in members]
        within = np.concatenate([pairs[np.triu_indices(len(pairs), 1)] for pairs in apart])
        self.near_copy = NEAR_COPY * float(np.median(within)) if len(within) else 1e-3
        distances, weights = [], []
        for index, (rows, points, pairs) in enumerate(zip(classes, members, apart, strict=True)):
            # A new image has no burst or near-copy among the labels, so each label is measured without its own.
            groups = labeled.groups[rows]
            others = (pairs > self.near_copy) & ((groups[:, None] != groups) | (groups < 0))
            np.fill_diagonal(others, False)
            likeness = points @ self.centres.T
            likeness[:, index] = (points * directions(others @ points)).sum(axis=1)
            usable = others.any(axis=1) & ~labeled.chosen[rows]
            distances.append(1 - likeness.max(axis=1)[usable])
            # Rare classes lie farther from their centres, and may be common in the next folder.
            weights.append(np.full(usable.sum(), len(rows) ** -0.5))
        samples = [(np.concatenate(distances), np.concatenate(weights))]
        # Labels that a network trained on huddle closer than new images do.
        val = np.zeros(0) if evidence.val is None else evidence.val.features
        for unseen in (_main_mode(self.distances(evidence.unseen_features)), self.distances(val)):
            samples.append((unseen, np.ones(len(unseen))))
        limits = [_upper_limit(*sample) for sample in samples if len(sample[0]) >= MIN_EXAMPLES]
        self.limit = max(limits, default=np.inf)

    def distances(self, features: np.ndarray) -> np.ndarray:
        return nearest_distances(features, self.centres)

    def flags(self, features: np.ndarray) -> np.ndarray:
        return self.distances(features) > self.limit


def _main_mode(distances: np.ndarray) -> np.ndarray:
    """A pool's distances without those of an unknown class, by clipping from the nearest half outwards."""
    lengths = np.sqrt(np.sort(distances).clip(0))  # Euclidean, and so close to normal
    kept, wider = 0, (len(lengths) + 1) // 2
    while wider > kept:
        kept = wider
        wider = int(np.searchsorted(lengths, lengths[:kept].mean() + CLIP * lengths[:kept].std(), "right"))
    return np.square(lengths[:kept])


def _upper_limit(distances: np.ndarray, weights: np.ndarray) -> float:
    level = min(1.0, (1 - FALSE_ALARMS) * (1 + 1 / len(distances)))  # the conformal correction for a small sample
    return float(np.quantile(distances, level, weights=weights, method="inverted_cdf")) + 1e-5


def strangers(flagged: np.ndarray, labeled_images: int) -> float:
    """How many flagged images to set apart: none while false alarms can explain them, then all above the usual rate."""
    size, count = len(flagged), float(flagged.sum())
    # The limit came from a sample, and the folder is one too.
    chance = 2 * FALSE_ALARMS + 3 * np.sqrt(FALSE_ALARMS * (1 / max(size, 1) + 1 / labeled_images))
    return count - FALSE_ALARMS * max(size - count, 1) if count > chance * size else 0.0

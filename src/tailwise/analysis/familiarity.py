"""Telling images that are unlike anything labeled, by their distance to the nearest labeled image."""

import numpy as np

from tailwise.analysis.evidence import Evidence

FALSE_ALARMS = 0.05  # the share of ordinary images that the limit is set to flag
MAX_ANCHORS = 4000
MIN_EXAMPLES = 20  # fewer cannot place a limit
CHUNK = 4096


class Familiarity:
    def __init__(self, evidence: Evidence) -> None:
        labeled = evidence.labeled
        rows = even_sample(labeled.labels, MAX_ANCHORS)
        self.centre = labeled.features[rows].mean(axis=0)
        self.anchors = self.directions(labeled.features[rows])
        distances = 1 - self.anchors @ self.anchors.T
        groups = labeled.groups[rows]
        # A new image has no burst or near-copy among the labels, so neither may set the limit.
        distances[(groups[:, None] == groups) & (groups >= 0) | (distances < 1e-3)] = np.inf
        np.fill_diagonal(distances, np.inf)
        nearest = distances.min(axis=1)
        samples = [nearest[np.isfinite(nearest)]]
        if evidence.val is not None:
            samples.append(self.distances(evidence.val.features[:MAX_ANCHORS]))
        if len(evidence.unseen):  # trained-on labels huddle closer than new images do
            samples.append(self.distances(evidence.unseen))
        limits = [
            np.quantile(part, 1 - FALSE_ALARMS, method="weibull") for part in samples if len(part) >= MIN_EXAMPLES
        ]
        self.limit = float(max(limits, default=np.inf))

    def directions(self, features: np.ndarray) -> np.ndarray:
        centred = np.asarray(features, np.float32) - self.centre
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Cosine distance to the nearest labeled image."""
        nearest = np.empty(len(features), np.float32)
        for start in range(0, len(features), CHUNK):
            part = slice(start, start + CHUNK)
            nearest[part] = 1 - (self.directions(features[part]) @ self.anchors.T).max(axis=1)
        return nearest


def even_sample(labels: np.ndarray, size: int) -> np.ndarray:
    """At most `size` rows, thinning the largest classes first."""
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), labels))
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(rank, kind="stable")[:size]])


def strangers(flagged: np.ndarray) -> float:
    """How many of the flagged images false alarms cannot explain."""
    expected = 2 * FALSE_ALARMS * len(flagged)
    return max(0.0, float(flagged.sum() - expected - 2 * np.sqrt(expected)))

"""A set of images as a saved run sees it."""

from functools import cached_property

import numpy as np

from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys, first_copies
from tailwise.predictors.scoring import score_images
from tailwise.report.caveats import CAVEATS
from tailwise.runs.saved import SavedRun
from tailwise.stats.prevalence import SetCounter


class ImageSet:
    def __init__(self, run: SavedRun, catalog: Catalog, *, keep_features: bool = False) -> None:
        self.labeled, self.keys = run.require_labeled(), content_keys(catalog)
        assert run.predictor.detector is not None
        self.detector = run.predictor.detector
        self.scored = score_images(run.predictor, catalog, keep_features=keep_features)
        self.scored.warn_of_unreadable()
        self.known = self.labeled.known_labels(self.keys)  # -1 where the run has no label
        self.outlier_scores = np.where(self.known < 0, self.scored.outlier_scores, 0)
        self.rows = self.distinct(self.scored.readable)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without the later copies of any file."""
        return rows[first_copies(self.keys[rows]) == np.arange(len(rows))]

    @cached_property
    def counter(self) -> SetCounter:
        labeled, logits = self.labeled, self.scored.logits
        return SetCounter(
            labeled.errors, labeled.labels, self.detector, logits, self.outlier_scores, self.known, self.rows
        )


def warn_of_caveat(run: SavedRun) -> None:
    if caveat := CAVEATS.get(run.predictor.calibrated_on):
        log.warning("%s", caveat)

"""What an audit, or a wanted precision, adds to a table of predictions."""

from typing import Any

import numpy as np

from tailwise.api.image_set import ImageSet
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys
from tailwise.data.labels import some
from tailwise.predictors.base import Scores
from tailwise.report.page import percent
from tailwise.stats.acceptance import Reliability
from tailwise.stats.audit import Audit


class Review:
    def __init__(self, seen: ImageSet, prior: np.ndarray | None, precision: float | None) -> None:
        self.seen, self.precision, rows = seen, precision, seen.unlabeled
        classes, familiar = len(seen.run.predictor.classes), seen.summaries.outlier_scores[rows] <= 1
        guesses, confidences = seen.scored.predictions(rows, prior)
        audit = (seen.audit or Audit.merged(*np.zeros((3, 0), int))).within(rows)
        self.reliability = Reliability.fit(guesses, confidences, seen.beliefs.likelihood_of(guesses), classes, audit)
        self.limits = np.full(classes, np.inf)
        # Without an audit only the model's own word vouches for it, which is worth nothing on unlike images.
        if precision and (seen.audit or (seen.run.predictor.calibrated_on and not seen.modelled.shifted)):
            self.limits = self.reliability.limits(guesses[familiar], confidences[familiar], precision)
        self.refuted = seen.keys[rows[audit.rows[guesses[audit.rows] != audit.classes]]]
        accepted = familiar & (confidences >= self.limits[guesses]) & ~np.isin(seen.keys[rows], self.refuted)
        self.accepted_share = float(accepted.sum() / max(len(rows), 1))
        self.identity = (precision, self.limits.tolist(), float(self.reliability.intercepts.sum()))

    def columns(self, catalog: Catalog, batch: Scores, guesses: np.ndarray, confidences: np.ndarray) -> dict[str, Any]:
        refuted = np.isin(content_keys(catalog)[batch.rows], self.refuted)
        return {
            "accepted": (confidences >= self.limits[guesses]) & (batch.outlier_scores <= 1) & ~refuted,
            "confidence": self._shown(guesses, confidences),
        }

    def _shown(self, guesses: np.ndarray, confidences: np.ndarray) -> np.ndarray:
        return self.reliability.chance_right(guesses, confidences) if self.seen.audit else confidences

    def explain(self) -> None:
        self.seen.explain()
        if self.precision is None:
            return
        names, open_classes = np.array(self.seen.run.predictor.classes), np.flatnonzero(np.isfinite(self.limits))
        share, wanted = percent(self.accepted_share), percent(self.precision)
        log.info("Accepted %s of the unlabeled images, so that %s or more of those should be right.", share, wanted)
        if len(open_classes):
            shown = self._shown(open_classes, self.limits[open_classes])
            limits = [f"{name} {limit:.3f}" for name, limit in zip(names[open_classes], shown, strict=True)]
            log.info("The least confidence that is accepted: %s.", some(limits, 50))
        if 0 < len(open_classes) < len(names):
            log.info("Never accepted: %s.", some(np.delete(names, open_classes).tolist(), 50))
        if not self.seen.audit:
            log.warning("Nothing has checked that on these images. `tailwise audit` does, and often accepts more.")

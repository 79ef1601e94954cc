"""A set of images as a saved run sees it, with or without an audit of them."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from tailwise.api.audit_labels import read_audit
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.audits import set_digest
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys, first_copies
from tailwise.data.labels import some
from tailwise.predictors.scoring import score_images
from tailwise.report.caveats import CAVEATS, SHIFTED
from tailwise.runs.saved import SavedRun
from tailwise.stats.audit import Audit, audited_counts, beliefs_about, fit_biases, labels_to_halve
from tailwise.stats.prevalence import Counts, part_of_burst
from tailwise.stats.top_classes import TopClasses

TESTED_SAMPLE = 600  # images whose features a cascade gives, to test the set against the labels


class ImageSet:
    def __init__(
        self, run: SavedRun, catalog: Catalog, audit: Any = None, deadline: float = math.inf, **keep: bool
    ) -> None:
        """`keep` says what `score_images` keeps. The set has only the rows that were scored by the deadline."""
        self.run, self.labeled = run, run.require_labeled()
        table = None if audit is None else read_audit(run, audit)
        if table and table.digest != set_digest(content_keys(catalog)):
            raise UserError(
                f"{table.catalog.sources[0]} was drawn from other images than these, or they have changed since. "
                "An audit speaks only for its own set: give that, or draw a new one with `tailwise audit`."
            )
        if deadline == math.inf:
            content_keys(catalog)  # once, for the cache and for this set
        self.scored = score_images(run.predictor, catalog, sample=TESTED_SAMPLE, deadline=deadline, **keep)
        done = len(self.scored.logits)
        self.keys = content_keys(catalog if done == len(catalog) else catalog.take(np.arange(done)))
        self.scored.warn_of_unreadable()
        self.known = self.labeled.known_labels(self.keys)  # -1 where the run has no label
        summaries, self.first_copies = self.scored.summaries, first_copies(self.keys)
        self.summaries = summaries._replace(outlier_scores=np.where(self.known >= 0, 0, summaries.outlier_scores))
        self.distinct = np.unique(self.first_copies[self.scored.readable])
        self.unlabeled = self.distinct[self.known[self.distinct] < 0]
        self.audit: Audit | None = None
        if table:
            classes = run.predictor.classes
            index = {name: number for number, name in enumerate(classes)}
            if new := sorted(set(table.catalog.labels) - set(classes)):
                log.warning("The audit has classes that the model lacks: %s.", some(new, 10))
            row_of = dict(zip(self.keys[self.unlabeled].tolist(), self.unlabeled.tolist(), strict=True))
            rows = np.array([row_of.get(key, -1) for key in content_keys(table.catalog).tolist()])
            truths = np.array([index.get(label, len(classes)) for label in table.catalog.labels])
            self.audit = Audit.merged(rows[rows >= 0], truths[rows >= 0], table.weights[rows >= 0])

    @cached_property
    def modelled(self) -> Counts:
        """Of the unlabeled images, by the model alone."""
        return self.run.counter(self.summaries.take(self.unlabeled))

    @cached_property
    def beliefs(self) -> TopClasses:
        """About the unlabeled images, before any audit."""
        return beliefs_about(self.summaries.take(self.unlabeled), self.modelled)

    @cached_property
    def _biases(self) -> np.ndarray:
        assert self.audit is not None
        return fit_biases(self.beliefs, self.audit.within(self.unlabeled))

    def counts(self, rows: np.ndarray | None = None, bursts: np.ndarray | None = None) -> Counts:
        """Of all the images, or of readable `rows`. Copies count once, and images that have a label count as that.

        With a number in `bursts` for each image, a burst counts once, and each of its frames for an equal part.
        """
        rows = self.scored.readable if rows is None else rows
        distinct, first = np.unique(self.first_copies[rows], return_index=True)
        worth = np.ones(len(distinct)) if bursts is None else part_of_burst(bursts[rows[first]])
        is_known = self.known[distinct] >= 0
        known = np.bincount(self.known[distinct[is_known]], worth[is_known], self.labeled.labels.num_classes)
        rows, worth = distinct[~is_known], worth[~is_known]
        summaries, is_whole = self.summaries.take(rows), len(rows) == len(self.unlabeled)
        found = self.modelled if is_whole else self.run.counter(summaries, self.modelled)
        if self.audit and len(rows):
            beliefs, usual_weight = beliefs_about(summaries, found), float(self.audit.weights.mean())
            found = audited_counts(beliefs, self._biases, self.audit.within(rows), usual_weight, worth)
        elif bursts is not None:
            found = self.run.counter(summaries, None if is_whole else self.modelled, worth)
        return found.with_known(known)

    def explain(self) -> None:
        """Say what the figures rest on, where that is not the held-out labels alone."""
        if self.audit:
            labeled = len(self.audit.rows)
            more = labels_to_halve(labeled, len(self.unlabeled))
            advice = f" About {more:,} more, drawn with another --seed, would halve the intervals." * (more > 0)
            log.info("The figures rest on %s audited images.%s", f"{labeled:,}", advice)
        else:
            warn_of_limits(self.run, self.modelled)


def warn_of_limits(run: SavedRun, counts: Counts | None) -> None:
    if counts and counts.shifted:
        log.warning("%s", SHIFTED)
    if caveat := CAVEATS.get(run.predictor.calibrated_on):
        log.warning("%s", caveat)

"""A first look at a few hundred images, to tell whether a larger backbone is worth its time.

Where the class lies in shape and texture, the middle of a small backbone sees it, and a large one adds about a point
for four to seven times the wait, in every later `predict` too. On everyday photos a large one adds several points.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.data.hints import burst_hints
from tailwise.learners.backbone_choice import Embedding
from tailwise.learners.probe.emphasis import middle_suffices
from tailwise.learners.reading import labels_of
from tailwise.stats.bursts import find_bursts
from tailwise.stats.splits import Split
from tailwise.stats.strata import stratified_sample

LABELS, CLASS_LABELS = 400, 8  # in all, or for each class if that is more
POOL = 150  # images, which serve to find the labels' bursts
LEAST_TESTED = 30  # labels; with fewer, the larger backbone is the safer guess


def small_backbone_suffices(dataset: Dataset, small: Embedding) -> bool:
    def readable(catalog: Catalog, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, features, errors = small.embedder.collect(catalog.take(rows), "Choosing a backbone")
        fine = np.array([not error for error in errors], bool)
        return rows[fine], features[fine]

    wanted = max(LABELS, CLASS_LABELS * len(dataset.classes))
    rows, labeled = readable(dataset.labeled, stratified_sample(dataset.labels, wanted))
    labels = labels_of(dataset).take(rows)
    if len(rows) < LEAST_TESTED or not labels.counts.all():
        return False
    _, pool = readable(dataset.pool, small.pool_rows[:POOL])
    bursts = find_bursts(labeled, labels, pool, partial(burst_hints, dataset.labeled.take(rows)))
    split = Split.draw(replace(labels, groups=bursts.groups), seed=0)
    return split.testable.sum() >= LEAST_TESTED and middle_suffices(labeled, split)

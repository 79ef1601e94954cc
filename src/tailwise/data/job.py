"""The inputs of one job, listed together: the labeled images, the pool and those that are held out."""

from typing import Any, NamedTuple

import numpy as np

from tailwise.data.catalog import Catalog
from tailwise.data.listing import images_of, labeled_of, require_named_columns
from tailwise.data.reading import Inputs, Reading


class JobImages(NamedTuple):
    labeled: Catalog
    pool: Catalog
    val: Catalog | None

    @property
    def readings(self) -> list[Reading]:
        return self.labeled.readings + self.pool.readings + (self.val.readings if self.val else [])


def list_job(labeled: Any, unlabeled: Any = None, val: Any = None) -> JobImages:
    """The options that come with `labeled` apply to all three. The labels are not checked."""
    inputs = Inputs.of(labeled)
    given = labeled_of(inputs.sources, inputs.options)
    held_out = None if val is None else labeled_of(val, inputs.options)
    pool = Catalog() if unlabeled is None else images_of(unlabeled, inputs.options, allow_empty=True)
    pool.table_columns = {}  # only answers use them, and every copy of the catalog would carry them
    require_named_columns(inputs.options, JobImages(given, pool, held_out).readings)
    if not any(given.held_out):
        return JobImages(given, pool, held_out)
    has_label = np.array([bool(label) for label in given.labels])
    is_test, notes = np.array(given.held_out) & has_label, given.readings[0].notes if given.readings else []
    if not is_test.any():
        return JobImages(given, pool, held_out)
    if (is_test == has_label).all():
        notes.append("Every labeled row is marked as a test row. They are trained on, as there are no others.")
        return JobImages(given, pool, held_out)
    notes.append(f"The labeled images that are marked val or test are held out, and only scored ({is_test.sum():,}).")
    trained = given.take(~is_test)
    trained.readings, trained.ignored = given.readings, given.ignored
    return JobImages(trained, pool, Catalog.concat([given.take(is_test), held_out or Catalog()]))

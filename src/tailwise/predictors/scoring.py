"""One pass of a predictor over a set of images, kept in memory or on disk."""

from dataclasses import dataclass

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import scratch_file
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.labels import some
from tailwise.predictors.base import Predictor

MEMORY_CELLS = 2**26  # a larger array is kept on disk


@dataclass(frozen=True)
class ScoredImages:
    """Each array has a row for each row of the catalog."""

    logits: np.ndarray
    guesses: np.ndarray  # the likeliest classes
    features: np.ndarray  # has no columns unless asked for
    outlier_scores: np.ndarray
    readable: np.ndarray  # row numbers
    unreadable: dict[str, str]  # the reason for each image

    def warn_of_unreadable(self) -> None:
        if damaged := [f"{name}: {error}" for name, error in self.unreadable.items()]:
            log.warning("Left out, unreadable (%s):\n  %s", f"{len(damaged):,}", some(damaged, 5, "\n  "))


def score_images(predictor: Predictor, catalog: Catalog, *, keep_features: bool = False) -> ScoredImages:
    logits = _array(len(catalog), len(predictor.classes))
    features = _array(len(catalog), predictor.network.head.in_features if keep_features else 0)
    guesses, outlier_scores, errors = np.zeros(len(catalog), np.int64), np.zeros(len(catalog), np.float32), []
    with progress("Looking at the images", len(catalog)) as bar:
        for batch in predictor.scores(catalog):
            logits[batch.rows], outlier_scores[batch.rows] = batch.logits, batch.outlier_scores
            features[batch.rows] = batch.features[:, : features.shape[1]]
            guesses[batch.rows] = batch.logits.argmax(axis=1)
            errors += batch.errors
            bar.update(len(batch.rows))
    if all(errors):
        raise UserError(f"None of the images can be read. The first is {catalog.where(0)}: {errors[0]}.")
    unreadable = {catalog.where(row): error for row, error in enumerate(errors) if error}
    readable = np.flatnonzero([not error for error in errors])
    return ScoredImages(logits, guesses, features, outlier_scores, readable, unreadable)


def _array(rows: int, columns: int) -> np.ndarray:
    if rows * columns <= MEMORY_CELLS:
        return np.zeros((rows, columns), np.float32)
    with scratch_file() as file:  # the map outlives the handle
        # Written out first: on a full disk a write raises an error, where a sparse map kills the process.
        for start in range(0, rows, 1024):
            file.write(bytes(4 * columns * min(1024, rows - start)))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=(rows, columns))

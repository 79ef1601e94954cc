"""One pass of a predictor over a set of images, kept in memory or on disk."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import scratch_file
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.labels import some
from tailwise.predictors.base import Predictor, Scores
from tailwise.stats.calibration import softmax
from tailwise.stats.outliers import CHUNK
from tailwise.stats.prevalence import ImageSummaries

MEMORY_CELLS = 2**26  # a larger array is kept on disk


@dataclass(frozen=True)
class ScoredImages:
    """Each array has a row for each row of the catalog."""

    summaries: ImageSummaries
    logits: np.ndarray  # these two have no columns unless they were asked for
    features: np.ndarray
    readable: np.ndarray  # row numbers
    unreadable: dict[str, str]  # the reason for each image
    errors: list[str]  # the same for each row, empty where it was read

    def batches(self, first: int, count: int) -> Iterator[Scores]:
        """What the predictor would give again for `count` rows from `first`, which it numbers from 0."""
        for start in range(0, count, CHUNK):
            rows = np.arange(start, min(start + CHUNK, count))
            part = slice(first + start, first + start + len(rows))
            yield Scores(
                rows, self.features[part], self.logits[part], self.summaries.outlier_scores[part], self.errors[part]
            )

    def predictions(self, rows: np.ndarray, prior: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest class of each row, and its probability."""
        chunks = (softmax(self.logits[part], prior) for part in np.array_split(rows, len(rows) // CHUNK + 1))
        best = [(chances.argmax(axis=1), chances.max(axis=1)) for chances in chunks]
        guesses, confidences = map(np.concatenate, zip(*best, strict=True))
        return guesses, confidences

    def warn_of_unreadable(self) -> None:
        if damaged := [f"{name}: {error}" for name, error in self.unreadable.items()]:
            log.warning("Left out, unreadable (%s):\n  %s", f"{len(damaged):,}", some(damaged, 5, "\n  "))


def score_images(
    predictor: Predictor,
    catalog: Catalog,
    *,
    keep_logits: bool = False,
    keep_features: bool = False,
    sample: int = 0,
    deadline: float = math.inf,
) -> ScoredImages:
    """Of every row, or of the first ones if `time.monotonic()` passes the deadline. `sample` is that of `scores`."""
    predictor = predictor.thorough() if keep_features else predictor
    logits = _array(len(catalog), len(predictor.classes) * keep_logits)
    features = _array(len(catalog), predictor.network.head.in_features * keep_features)
    summaries, errors = [], []
    with progress("Looking at the images", len(catalog)) as bar:
        for batch in predictor.scores(catalog, sample):
            summaries.append(ImageSummaries.of(batch.features, batch.logits, batch.outlier_scores))
            logits[batch.rows], features[batch.rows] = (
                batch.logits[:, : logits.shape[1]],
                batch.features[:, : features.shape[1]],
            )
            errors += batch.errors
            bar.update(len(batch.rows))
            if time.monotonic() > deadline and not all(errors):
                break
    if all(errors):
        raise UserError(f"None of the images can be read. The first is {catalog.where(0)}: {errors[0]}.")
    unreadable = {catalog.where(row): error for row, error in enumerate(errors) if error}
    readable = np.flatnonzero([not error for error in errors])
    return ScoredImages(
        ImageSummaries.concat(summaries), logits[: len(errors)], features[: len(errors)], readable, unreadable, errors
    )


def _array(rows: int, columns: int) -> np.ndarray:
    if rows * columns <= MEMORY_CELLS:
        return np.zeros((rows, columns), np.float32)
    with scratch_file() as file:  # the map outlives the handle
        # Written out first: on a full disk a write raises an error, where a sparse map kills the process.
        for start in range(0, rows, 1024):
            file.write(bytes(4 * columns * min(1024, rows - start)))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=(rows, columns))

"""What the answers start from: the run's evidence, and one pass of its classifier over a set of images."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.census import CensusTaker
from tailwise.analysis.evidence import FILE_NAME, Evidence
from tailwise.core.errors import UserError
from tailwise.core.files import cache_dir
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys, first_copies
from tailwise.data.labels import some
from tailwise.inference.classifier import Classifier

MEMORY_CELLS = 2**26  # a larger array is kept on disk


def advisor_of(classifier: Classifier, run: Path) -> Advisor:
    advisor = _load_advisor(run, _stamp(run))
    if advisor is None:
        raise UserError(f"{run} lacks {FILE_NAME}, which this needs. Copy the whole run folder.")
    evidence = advisor.evidence
    if (
        evidence.classes != classifier.classes
        or evidence.labeled.features.shape[1] != classifier.network.head.in_features
        or evidence.model_checksum not in ("", classifier.checksum)
    ):
        raise UserError(f"The files in {run} come from different runs: {FILE_NAME} is another model's.")
    return advisor


def advisor_if_any(classifier: Classifier, run: Path) -> Advisor | None:
    """The two model files alone are enough to predict."""
    return _load_advisor(run, _stamp(run)) and advisor_of(classifier, run)


def _stamp(run: Path) -> tuple[int, ...] | None:
    status = (run / FILE_NAME).stat() if (run / FILE_NAME).exists() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=1)  # a caller may predict one image at a time
def _load_advisor(run: Path, stamp: tuple[int, ...] | None) -> Advisor | None:
    if stamp is None:
        log.warning("Without %s in %s, confidences are uncalibrated and no image is flagged.", FILE_NAME, run)
        return None
    return Advisor(Evidence.load(run))


@dataclass(frozen=True)
class Survey:
    """Each array has a row for each row of the catalog."""

    logits: np.ndarray
    features: np.ndarray  # has no columns unless asked for
    guesses: np.ndarray
    unfamiliar: np.ndarray
    keys: np.ndarray
    known: np.ndarray  # the label of an image that the run has one for, else -1
    readable: np.ndarray  # row numbers

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without the later copies of any file."""
        return rows[first_copies(self.keys[rows]) == np.arange(len(rows))]

    def census_taker(self, advisor: Advisor) -> CensusTaker:
        rows = self.distinct(self.readable)
        return CensusTaker(advisor, self.logits, self.unfamiliar, self.known, rows)


def survey(classifier: Classifier, advisor: Advisor, catalog: Catalog, *, keep_features: bool = False) -> Survey:
    size, keys = len(catalog), content_keys(catalog)
    logits = _array(size, len(classifier.classes))
    features = _array(size, classifier.network.head.in_features if keep_features else 0)
    guesses, flagged = np.zeros(size, np.int64), np.zeros(size, bool)
    errors: list[str] = []
    with progress("Looking at the images", size) as bar:
        for scored in classifier.scores(catalog):
            logits[scored.rows], guesses[scored.rows] = scored.logits, scored.logits.argmax(axis=1)
            features[scored.rows] = scored.features[:, : features.shape[1]]
            flagged[scored.rows] = advisor.familiarity.flags(scored.features)
            errors += scored.errors
            bar.update(len(scored.rows))
    damaged = [f"{catalog.where(row)}: {error}" for row, error in enumerate(errors) if error]
    if len(damaged) == size:
        raise UserError(f"None of the images can be read. The first is {damaged[0]}.")
    if damaged:
        log.warning("Left out, unreadable (%s):\n  %s", f"{len(damaged):,}", some(damaged, 5, "\n  "))
    known = advisor.evidence.known_labels(keys)
    readable = np.flatnonzero([not error for error in errors])
    return Survey(logits, features, guesses, flagged & (known < 0), keys, known, readable)


def _array(rows: int, columns: int) -> np.ndarray:
    if rows * columns <= MEMORY_CELLS:
        return np.zeros((rows, columns), np.float32)
    cache_dir().mkdir(parents=True, exist_ok=True)  # the system's temporary folder may itself be in memory
    with tempfile.TemporaryFile(dir=cache_dir()) as file:  # the map outlives the handle
        # Written out first: on a full disk a write raises an error, where a sparse map kills the process.
        for start in range(0, rows, 1024):
            file.write(bytes(4 * columns * min(1024, rows - start)))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=(rows, columns))

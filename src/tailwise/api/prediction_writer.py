"""Writing predictions.csv batch by batch, so that memory stays flat and an interrupted job carries on."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from tailwise.core import ranks
from tailwise.core.errors import UserError
from tailwise.core.files import read_json, write_json
from tailwise.core.outputs import Output, hidden_beside
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.headings import apart_from
from tailwise.data.sheets import csv_line

COLUMNS = ("path", "label", "confidence", "error")
SAVE_SECONDS = 5.0  # the most work that a kill can lose, besides one batch
_STATE_VERSION = 2

Predict = Callable[[Catalog, int], Iterable[Mapping[str, Any]]]


@dataclass
class Written:
    rows: int = 0
    errors: int = 0

    def __add__(self, other: "Written") -> "Written":
        return Written(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def write_predictions(
    catalog: Catalog,
    output: Output,
    identity: str,
    predict: Predict,
    extra: Sequence[str] = (),
    *,
    strict: bool = False,
    deliver: Callable[[Path], None] | None = None,
) -> Written:
    """Write one row per image of `catalog`. The table appears only once it is whole.

    `predict` gets the rows that remain, and the number of the first. For each batch of them, in order, it yields the
    columns `label`, `confidence`, `error` and those named in `extra`; where there is an error, the others are left
    empty. `identity` must change with anything that changes the predictions: rows of an interrupted job are kept only
    if it and their files are the same.

    Under torchrun each process writes a share of the rows, and the first joins them. The columns of the images' own
    table follow. `deliver` takes the whole CSV file, if more is to be done than to publish it.
    """
    rank, count = ranks.rank(), ranks.count()
    share = range(len(catalog) * rank // count, len(catalog) * (rank + 1) // count)
    parts = [_Part(output.path, number) for number in range(count)]
    with _locked(output.path, parts[rank].lock):
        header = [*COLUMNS, *extra]
        writer = _Writer(catalog.take(share) if count > 1 else catalog, parts[rank], identity, header, strict)
        writer.write(predict, share.start)
        ranks.barrier()
        written = sum((part.written() for part in parts), Written())
        ranks.barrier()  # every process has read the notes
        if rank == 0:
            _join(parts, deliver or output.publish)
            if written.errors:
                log.warning("%d of %d images could not be read: see the `error` column.", written.errors, written.rows)
        ranks.barrier()
    return written


@contextmanager
def _locked(out: Path, path: Path) -> Iterator[None]:
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another job is writing {out}. Wait for it, or write to another file.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


class _Part:
    """One process's rows so far, and beside them a note of how many are safely on disk."""

    def __init__(self, out: Path, rank: int) -> None:
        self.out = out
        self.rows, self.note, self.lock = (hidden_beside(out, f"-{rank}.{end}") for end in ("rows", "resume", "lock"))

    def written(self) -> Written:
        state = read_json(self.note)
        return Written(state["rows"], state["errors"])


def _join(parts: list[_Part], deliver: Callable[[Path], None]) -> None:
    with parts[0].rows.open("ab") as whole:  # after a kill here, resuming cuts the first part back to its own rows
        for part in parts[1:]:
            with part.rows.open("rb") as file:
                file.readline()  # its header
                shutil.copyfileobj(file, whole)
    deliver(parts[0].rows)
    for part in parts:
        part.rows.unlink(missing_ok=True)
        part.note.unlink()


class _Writer:
    def __init__(self, catalog: Catalog, part: _Part, identity: str, header: list[str], strict: bool) -> None:
        self.catalog, self.part, self.header, self.strict = catalog, part, header, strict
        self.kept = apart_from([*header, "accepted"], catalog.table_columns)
        self.reference = catalog.references(part.out.parent)
        self.job = [_STATE_VERSION, identity, header, self.kept, strict]
        self.written = Written()
        self.inputs = hashlib.sha256()  # of the name, size and time of each finished row's file

    def write(self, predict: Predict, first: int) -> None:
        length = self._resume()
        if not length:
            self.part.note.unlink(missing_ok=True)
        done, total = self.written.rows, len(self.catalog)
        with self.part.rows.open("ab") as file, progress("Predicting", total, initial=done) as bar:
            file.truncate(length)
            file.seek(length)
            if not length:
                file.write(csv_line([*self.header, *self.kept]))
            saved = time.monotonic()
            remaining = self.catalog.take(range(done, total)) if done else self.catalog
            for batch in predict(remaining, first + done) if done < total else ():
                self._append(file, batch)
                bar.update(len(batch["error"]))
                if time.monotonic() - saved >= SAVE_SECONDS:
                    self._save(file)
                    saved = time.monotonic()
            if self.written.rows != total:
                raise RuntimeError(f"{self.written.rows} predictions for {total} images")
            self._save(file)

    def _append(self, file: BinaryIO, batch: Mapping[str, Any]) -> None:
        blank = [""] * (len(self.header) - len(COLUMNS))
        for label, confidence, error, *others in zip(*(batch[name] for name in self.header[1:]), strict=True):
            row = self.written.rows
            if error and self.strict:
                raise UserError(f"Cannot read {self.catalog.where(row)}: {error}. Strict mode skips no image.")
            cells = ["", "", error, *blank] if error else [label, confidence, "", *others]
            path, *kept = self._given(row)
            file.write(csv_line([path, *cells, *kept]))
            self.inputs.update(self._stamp(row))
            self.written.rows += 1
            self.written.errors += bool(error)

    def _given(self, row: int) -> list[str]:
        return [self.reference(row), *(cells[row] for cells in self.catalog.table_columns.values())]

    def _stamp(self, row: int) -> bytes:
        return ascii((self._given(row), self.catalog.stamp(row))).encode()

    def _save(self, file: BinaryIO) -> None:
        file.flush()
        os.fsync(file.fileno())
        state = {"job": self.job, "bytes": file.tell(), "inputs": self.inputs.hexdigest()}
        write_json(self.part.note, state | vars(self.written))

    def _resume(self) -> int:
        """Take over what an interrupted job left, if it still holds. Returns the number of bytes to keep."""
        try:
            state = read_json(self.part.note)
            same_job, length, digest = state["job"] == self.job, state["bytes"], state["inputs"]
            written = self.part.written()
            if self.part.rows.stat().st_size < length:
                return 0
        except (OSError, ValueError, KeyError, TypeError):
            return 0
        inputs = hashlib.sha256()
        for row in range(min(written.rows, len(self.catalog)) if same_job else 0):
            inputs.update(self._stamp(row))
        if not same_job or inputs.hexdigest() != digest:
            changed = "images" if same_job else "model or the options"
            log.warning("Starting %s afresh: the %s changed since it was interrupted.", self.part.out, changed)
            return 0
        log.info("Carrying on with %s after %s rows.", self.part.out, f"{written.rows:,}")
        self.written, self.inputs = written, inputs
        return int(length)

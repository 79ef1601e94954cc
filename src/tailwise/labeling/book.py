"""The labels: every change goes to disk first, and can be undone."""

import itertools
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import copy_beside
from tailwise.data.catalog import Catalog
from tailwise.data.labels import clean_label, label_problems, some
from tailwise.data.origins import Memory
from tailwise.data.page_rows import KEEPS_SAMPLING, How, how_labeled
from tailwise.labeling.collection import Collection
from tailwise.labeling.notes import Notes
from tailwise.labeling.sheet import LABEL, PATH, Cells, Sheet, has_header

HEADER, AUDIT_HEADER = ("path", "label", "how"), ("path", "label", "chance", "draw")
HOW, CHANCE, DRAW = 2, 2, 3
NO_CLASS = -1
UNDO_STEPS = 200
_CODES = {how: code for code, how in enumerate(How, 1)}  # 0 is an image with no row

AuditKey = tuple[int, str]  # the image and the draw, as a second draw may hit an image again


class AuditRow(NamedTuple):
    image: int
    label: str
    chance: str
    draw: str


@dataclass(frozen=True)
class Labeling:
    """The labels at one moment. It never changes, so any thread may read it."""

    classes: list[str]
    labels: np.ndarray  # of each image of the collection, or NO_CLASS
    hows: np.ndarray
    renamed: dict[str, str]
    audit: list[AuditRow]
    revision: int

    def marked(self, *hows: How) -> np.ndarray:
        return np.isin(self.hows, [_CODES[how] for how in hows], kind="table")

    def label_of(self, image: int) -> str:
        return "" if self.labels[image] == NO_CLASS else self.classes[self.labels[image]]

    def how_of(self, image: int) -> How | None:
        return list(How)[self.hows[image] - 1] if self.hows[image] else None

    def numbers_of(self, names: Iterable[str]) -> np.ndarray:
        """Of classes by their present or former names; NO_CLASS for one that is gone."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(name, numbers.get(self.renamed.get(name, ""), NO_CLASS)) for name in names], int)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels[self.labels != NO_CLASS], minlength=len(self.classes))

    @cached_property
    def untouched(self) -> np.ndarray:
        return (self.labels == NO_CLASS) & (self.hows == 0)


@dataclass(frozen=True)
class _Edits:
    labels: dict[int, Cells | None] = field(default_factory=dict)
    audit: dict[AuditKey, Cells | None] = field(default_factory=dict)
    notes: Notes | None = None


def audit_path(table: Path) -> Path:
    return table.with_name(f"{table.stem}-audit{table.suffix}")


def is_page_table(path: Path) -> bool:
    """Whether the page wrote it. A user's own table may have the same header, but has none of its marks."""
    if not (path.is_file() and has_header(path, HEADER)):
        return False
    with path.open("rb") as file:
        lines = [line.decode(errors="replace") for line in itertools.islice(file, 1, 1000) if line.strip()]
    return not lines or any(how_labeled(re.split("[,;\t]", line), path) for line in lines)


class LabelBook:
    """The page's table of labels, and its table of audited images, which never train anything."""

    def __init__(self, path: Path, pool: Catalog, labeled: Catalog, *, afresh: bool = False) -> None:
        grouped = any(pool.groups) or any(labeled.groups)
        self.path, self._lock = path, threading.RLock()
        self._labels = Sheet[int](path, HEADER, grouped=grouped, afresh=afresh)
        self._audit = Sheet[AuditKey](audit_path(path), AUDIT_HEADER, grouped=grouped)
        listed = Catalog.concat([self._labels.images, self._audit.images])
        self.collection, numbers = Collection.of(pool, labeled, listed)
        audited = numbers[len(self._labels.found) :]
        self._labels.adopt(numbers[: len(self._labels.found)])
        self._audit.adopt([(image, cells[DRAW]) for image, cells in zip(audited, self._audit.found, strict=True)])
        self.notes = Notes() if afresh else Notes.beside(path)
        self._history: dict[int, tuple[_Edits, _Edits]] = {}  # by revision: what was written, and what it replaced
        size = len(self.collection)
        self.now = Labeling([], np.full(size, NO_CLASS, np.int32), np.zeros(size, np.int8), {}, [], 0)
        self._publish([*self.collection.given, *self._labels.rows])
        _require_sound_names(self.now.classes)
        if afresh or not path.exists():  # a folder that cannot be written is found now, and not after a page of work
            self._labels.write({})

    def assign(self, labels: Mapping[int, str], how: How, seen: Mapping[int, str]) -> tuple[int, list[int]]:
        """An empty label skips the image, or takes its label away. `seen` has the labels that the user was shown.

        Returns the revision, and the images that were left alone as their label has changed since.
        """
        with self._lock:
            self._require_classes(labels.values())
            stale = {image for image in labels if self.now.label_of(image) not in (seen[image], labels[image])}
            rows = {image: self._row(image, label, how) for image, label in labels.items() if image not in stale}
            return self._commit(_Edits(labels=dict(rows))), sorted(stale)

    def assign_audited(self, labels: Mapping[int, str]) -> int:
        with self._lock:
            self._require_classes(labels.values())
            rows = {key: cells for key, cells in self._audit.rows.items() if key[0] in labels}
            if len({image for image, _ in rows}) < len(labels):
                raise UserError("That image is not in the audit's sample.")
            return self._commit(_Edits(audit={key: _relabeled(rows[key], labels[key[0]]) for key in rows}))

    def add_draw(self, images: Iterable[int], chances: Iterable[float], draw: str, *, afresh: bool) -> None:
        """With `afresh`, the earlier draws move to a file of their own."""
        with self._lock:
            if self._audit.path.exists() and not has_header(self._audit.path, AUDIT_HEADER):
                raise UserError(f"{self._audit.path.name} exists, and is no audit. Move it, as the audit goes there.")
            rows: dict[AuditKey, Cells | None] = {}
            if afresh and self._audit.rows:
                copy_beside(self._audit.path, self._audit.path)
                rows = dict.fromkeys(self._audit.rows)
            for image, chance in zip(images, chances, strict=True):
                cells = self._audit.new_row(self.collection.catalog, image, "", f"{chance:.6g}", draw)
                rows[image, draw] = self._audit.rows.get((image, draw), cells)
            self._commit(_Edits(audit=rows))

    def add_class(self, written: str) -> str:
        """Returns the name as it is kept."""
        with self._lock:
            if (name := clean_label(written)) not in self.now.classes:
                _require_sound_names(classes := [*self.now.classes, name])
                self._commit(_Edits(notes=replace(self.notes, classes=classes)))
            return name

    def add_classes_of_run(self, names: list[str]) -> None:
        with self._lock:
            numbers = self.now.numbers_of(names)
            classes = self.now.classes + [name for name, at in zip(names, numbers, strict=True) if at == NO_CLASS]
            _require_sound_names(classes)
            self._commit(_Edits(notes=replace(self.notes, classes=classes)))

    def rename_class(self, old: str, written: str) -> int:
        """A name that is in use merges the two classes."""
        with self._lock:
            self._require_classes([old])
            if (new := clean_label(written)) == old:
                return self.now.revision
            notes = replace(self.notes, classes=self.now.classes).after_renaming(old, new)
            _require_sound_names(notes.classes)
            members = np.flatnonzero(self.now.labels == self.now.classes.index(old)).tolist()
            labels = {image: self._cells(image, new, self.now.how_of(image) or How.RENAMED) for image in members}
            audit = {key: _relabeled(row, new) for key, row in self._audit.rows.items() if _label(row) == old}
            return self._commit(_Edits(dict(labels), dict(audit), notes))

    def remove_class(self, name: str) -> int:
        with self._lock:
            self._require_classes([name])
            if self.now.counts[self.now.classes.index(name)] or any(row.label == name for row in self.now.audit):
                raise UserError(f"{name} has labels. Merge it into another class instead.")
            others = [other for other in self.now.classes if other != name]
            return self._commit(_Edits(notes=replace(self.notes, classes=others)))

    def remember_run(self, run: Path) -> None:
        with self._lock:
            self._commit(_Edits(notes=replace(self.notes, run=run.name)))

    def undo(self, revision: int) -> None:
        """Rows that have changed again since, as in another tab, stay as they are."""
        with self._lock:
            if revision not in self._history:
                raise UserError("That step can no longer be undone.")
            done, before = self._history[revision]
            labels = {key: row for key, row in before.labels.items() if self._labels.rows.get(key) == done.labels[key]}
            audit = {key: row for key, row in before.audit.items() if self._audit.rows.get(key) == done.audit[key]}
            notes = None
            if before.notes and done.notes:
                added = [name for name in self.now.classes if name not in (*done.notes.classes, *before.notes.classes)]
                notes = replace(before.notes, classes=before.notes.classes + added, run=self.notes.run)
            self._commit(_Edits(labels, audit, notes))
            self._history.pop(revision, None)

    def _require_classes(self, names: Iterable[str]) -> None:
        if gone := set(names) - {"", *self.now.classes}:
            raise UserError(f"There is no class {some(sorted(gone))}. It may have been renamed in another tab.")

    def _row(self, image: int, label: str, how: How) -> Cells:
        present, given = self.now.label_of(image), image in self.collection.given
        if not label:
            how = How.REMOVED if present or given else How.SKIPPED
        elif label == present:
            earlier = self.now.how_of(image)
            how = earlier if earlier and (how == How.BULK or earlier == How.CORRECTED) else How.CONFIRMED
        elif present or given:
            how = How.CORRECTED
        return self._cells(image, label, how)

    def _cells(self, image: int, label: str, how: How) -> Cells:
        if earlier := self._labels.rows.get(image):
            return (earlier[PATH], label, how.cell, *earlier[HOW + 1 :])
        return self._labels.new_row(self.collection.catalog, image, label, how.cell)

    def _commit(self, edits: _Edits) -> int:
        before = _Edits(
            {key: self._labels.rows.get(key) for key in edits.labels},
            {key: self._audit.rows.get(key) for key in edits.audit},
            edits.notes and replace(self.notes, classes=self.now.classes),
        )
        try:
            if edits.labels:
                self._labels.write(edits.labels)
            if edits.audit:
                self._audit.write(edits.audit)
            if edits.notes:
                edits.notes.save(self.path)
                self.notes = edits.notes
        finally:  # whichever of the files were written, the page shows what is on disk
            self._publish(edits.labels, listed=self.notes.classes if self.notes is edits.notes else self.now.classes)
        self._history[self.now.revision] = edits, before
        while len(self._history) > UNDO_STEPS:
            del self._history[min(self._history)]
        return self.now.revision

    def _publish(self, changed: Iterable[int], listed: list[str] | None = None) -> None:
        """`listed` are the classes that stay even without a label."""
        found = {image: self._stored(image) for image in changed}
        labels, hows = self.now.labels.copy(), self.now.hows.copy()
        labels[list(found)] = NO_CLASS
        audit = [AuditRow(key[0], _label(row), row[CHANCE], row[DRAW]) for key, row in self._audit.rows.items()]
        used = {self.now.classes[number] for number in np.flatnonzero(np.bincount(labels[labels != NO_CLASS]))}
        used |= {label for label, _ in found.values()} | {row.label for row in audit}
        classes = list(dict.fromkeys([*(self.notes.classes if listed is None else listed), *sorted(used - {""})]))
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([*(numbers.get(name, NO_CLASS) for name in self.now.classes), NO_CLASS], np.int32)[labels]
        for image, (label, how) in found.items():
            labels[image], hows[image] = numbers.get(label, NO_CLASS), _CODES[how] if how else 0
        self.now = Labeling(classes, labels, hows, self.notes.renamed, audit, self.now.revision + 1)

    def _stored(self, image: int) -> tuple[str, How | None]:
        """As `fit` reads it from LABELED and the table together."""
        cells, given = self._labels.rows.get(image), self.collection.given.get(image, "")
        if cells is None:
            return given, None
        how = how_labeled([cells[HOW]], self.path) or How.PICKED  # a row that was typed into the file has none
        if not _label(cells) and how != How.REMOVED:
            return (given, None) if given else ("", How.SKIPPED)
        return _label(cells), How.PICKED if how == How.SKIPPED else how

    def iid(self, labeling: Labeling) -> np.ndarray:
        """The labels that may measure the head: a plain sample, in which no model had a say."""
        return self.collection.iid & ((labeling.hows == 0) | labeling.marked(*KEEPS_SAMPLING))


def _label(cells: Cells) -> str:
    return clean_label(cells[LABEL])


def _relabeled(cells: Cells, label: str) -> Cells:
    return (cells[PATH], label, *cells[LABEL + 1 :])


def _require_sound_names(classes: list[str]) -> None:
    """What `fit` would refuse is refused as it is typed."""
    if "" in classes:
        raise UserError("A class needs a name.")
    if problems := label_problems(Catalog.of(Memory([]), ["the classes"] * len(classes), "", labels=classes)):
        raise UserError(problems[0].replace(" in image the classes", ""))

"""The images of one job: labeled, pool and validation, with each picture in one place only."""

import dataclasses
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.decode import UNREADABLE, content_keys, first_copies
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.data.job import list_job
from tailwise.data.labels import require_sound_labels, some
from tailwise.data.limits import UnreadableImage
from tailwise.data.reading import announce

# Why an image is left out. Each reason in `Dataset.skipped` is one of these, a colon, and the detail.
DAMAGED = "unreadable"
DUPLICATE = "exact duplicate"
CONFLICT = "identical images with different labels"
LEAK = "also a validation image"
LABELED = "in the pool but already labeled"
UNKNOWN = "validation image of no known class"

_MAY_MEAN_NO_LABEL = ("na", "n/a", "<na>", "nan", "null", "-1", "-1.0", "-999", "?", "-", "unsorted", "unclassified")


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: list[str]  # sorted
    labeled: Catalog
    labels: np.ndarray  # int64 indices into `classes`
    pool: Catalog = field(default_factory=Catalog)
    val: Catalog | None = None
    val_labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    skipped: list[tuple[str, str]] = field(default_factory=list)  # (image, reason)
    strict: bool = False  # stop at a damaged image instead of skipping it
    decoding: Decoding = EMPTY

    @property
    def images(self) -> Catalog:
        """The labeled rows, then the pool, then the validation rows."""
        return Catalog.concat([self.labeled, self.pool, self.val or Catalog()])

    @functools.cached_property
    def fingerprint(self) -> dict[str, str]:
        """Short texts that change with the content and not with where it is kept, to name a difference at resume."""
        val = self.val or Catalog()
        return {
            "classes": f"{some(self.classes, 8)} ({_digest(self.classes)})",
            "labeled images": f"{len(self.labeled):,} ({_digest(content_keys(self.labeled))})",
            "labels": _digest(self.labels),
            "groups": _digest(self.labeled.groups if any(self.labeled.groups) else []),
            "pool images": f"{len(self.pool):,} ({_digest(content_keys(self.pool))})",
            "validation images": f"{len(val):,} ({_digest(content_keys(val), self.val_labels)})",
        }

    def without_val(self) -> "Dataset":
        return replace(self, val=None, val_labels=self.val_labels[:0])

    def without(self, damaged: Mapping[int, str]) -> "Dataset":
        """Drop rows that failed to decode. `damaged` maps rows of `images` to reasons."""
        if not damaged:
            return self
        dataset = self.drop(damaged)
        dataset.require_usable(dataset.skipped[len(self.skipped) :])
        if len(self.pool) and not len(dataset.pool):
            name, reason = self.pool.where(0), damaged[len(self.labeled)]
            raise UserError(f"No image of the pool can be read. The first is {name}: {reason}.")
        return dataset

    def drop(self, damaged: Mapping[int, str]) -> "Dataset":
        """`without`, with no checks or messages."""
        images = self.images
        keep = np.ones(len(images), bool)
        keep[list(damaged)] = False
        labeled, pool, val = np.split(keep, [len(self.labeled), len(self.labeled) + len(self.pool)])
        return dataclasses.replace(
            self,
            labeled=self.labeled.take(labeled),
            labels=self.labels[labeled],
            pool=self.pool.take(pool),
            val=None if self.val is None else self.val.take(val),
            val_labels=self.val_labels[val],
            skipped=self.skipped + [(images.where(row), f"{DAMAGED}: {damaged[row]}") for row in sorted(damaged)],
        )

    def problems(self) -> list[str]:
        """What keeps these images from training a classifier."""
        problems = []
        if len(self.classes) < 2:
            problems.append(f"A classifier needs two classes or more, and the only label is {self.classes[0]!r}.")
        if lost := [repr(self.classes[index]) for index in np.setdiff1d(np.arange(len(self.classes)), self.labels)]:
            problems.append(f"No usable labeled image is left for {some(lost)}. Add some, or remove the class.")
        if self.val is not None and not len(self.val):
            problems.append("No usable validation image is left.")
        if self.strict and any(reason.startswith(DAMAGED) for _, reason in self.skipped):
            problems.append("Some images cannot be read, and strict mode skips none.")
        return problems

    def require_usable(self, newly_skipped: list[tuple[str, str]]) -> None:
        if problems := self.problems():
            raise UserError("\n".join([*problems, *describe_skipped(self.skipped)]))
        if labeled := len(by_kind(newly_skipped).get(LABELED, ())):  # as after every round of `suggest`
            log.info("The pool has %s of the labeled images too. They count once, with their labels.", f"{labeled:,}")
        for line in describe_skipped([item for item in newly_skipped if not item[1].startswith(LABELED)]):
            log.warning("%s", line)


def gather(labeled: Any, unlabeled: Any = None, val: Any = None, *, strict: bool = False) -> Dataset:
    """List and check a job's images. Damage inside a file shows only when it is decoded: see `Dataset.without`."""
    given, pool, held_out = images = list_job(labeled, unlabeled, val)
    announce(images.readings)
    require_sound_labels(Catalog.concat([given, held_out or Catalog()]))
    dataset = dataclasses.replace(separate(given, pool, held_out), strict=strict)
    dataset.require_usable(dataset.skipped)
    if unlabeled is not None and not len(dataset.pool):
        log.warning("The pool has no images that are not labeled already, so only the labels are used.")
    for note in notes(dataset):
        log.warning("%s", note)
    return dataset


def separate(labeled: Catalog, pool: Catalog, val: Catalog | None) -> Dataset:
    """Give each distinct picture one role: validation before labeled, and labeled before the pool."""
    held_out = val or Catalog()
    has_label = np.array([bool(label) for label in labeled.labels], bool)
    from_page = np.array([bool(how) for how in labeled.hows], bool)
    page_first = np.r_[np.flatnonzero(has_label & from_page), np.flatnonzero(has_label & ~from_page)]
    parts = [held_out, labeled.take(page_first), pool, labeled.take(~has_label)]
    images = Catalog.concat(parts).with_short_names()
    val_end, labeled_end, pool_end, _ = np.cumsum([len(part) for part in parts]).tolist()
    classes = sorted(set(parts[1].labels))
    index = {name: number for number, name in enumerate(classes)}

    keys = content_keys(images)
    first = first_copies(keys)
    reasons = {row: f"{DAMAGED}: {_read_error(images, row)}" for row in np.flatnonzero(keys == UNREADABLE).tolist()}
    for row in range(val_end):
        if images.labels[row] not in index:
            reasons.setdefault(row, f"{UNKNOWN}: {images.labels[row]!r}")
    keep = first == np.arange(len(images))
    for row in np.flatnonzero(~keep).tolist():
        original = int(first[row])
        images.groups[original] = images.groups[original] or images.groups[row]
        if not original < val_end <= row and _repeats_row(images, row, original):
            continue
        if original < val_end <= row:
            kind = LEAK
        elif original < labeled_end <= row:
            kind = LABELED
        elif row >= pool_end:  # a skipped row of a `suggest` table: no news that it is in the pool
            images.active[original] |= images.active[row]  # so that it is not suggested again
            continue
        elif images.hows[original] and not images.hows[row]:  # the page's label wins over that of a copy too
            kind = DUPLICATE
        elif row < labeled_end and images.labels[row] != images.labels[original]:
            kind = CONFLICT  # neither label can be trusted
            reasons[original] = f"{CONFLICT}: same as {images.where(row)}"
        else:
            kind = DUPLICATE
        reasons[row] = f"{kind}: same as {images.where(original)}"
    keep[list(reasons)] = False

    rows = np.flatnonzero(keep)
    kept_val, kept, kept_pool = map(images.take, np.split(rows, np.searchsorted(rows, [val_end, labeled_end])))
    kept_pool.labels = [""] * len(kept_pool)
    return Dataset(
        classes,
        kept,
        np.array([index[label] for label in kept.labels], np.int64),
        kept_pool,
        None if val is None else kept_val,
        np.array([index[label] for label in kept_val.labels], np.int64),
        [(images.where(row), reasons[row]) for row in sorted(reasons)],
    )


def _repeats_row(images: Catalog, row: int, original: int) -> bool:
    """Whether one table lists the same file twice, as for two animals in it. That is no copy to report."""
    is_same_file = all(column[row] == column[original] for column in (images.sources, images.locations))
    adds_nothing = images.labels[row] in ("", images.labels[original]) and not images.active[row]
    return is_same_file and adds_nothing and images.lines[row] != images.lines[original]


def notes(dataset: Dataset) -> list[str]:
    """What may be intended, but deserves a look."""
    found = []
    labeled = dataset.labeled
    sampled = {label for label, active in zip(labeled.labels, labeled.active, strict=True) if not active}
    if sampled and (new := [repr(name) for name in dataset.classes if name not in sampled]):
        found.append(f"New classes from the filled-in suggestions: {some(new, 10)}. Check their spelling.")
    if blanks := [repr(name) for name in dataset.classes if name.lower() in _MAY_MEAN_NO_LABEL]:
        found.append(f"Taken as a class: {some(blanks)}. If it means no label, write `unlabeled` in its place.")
    if joined := [repr(name) for name in dataset.classes if _lists_classes(name, dataset.classes)]:
        found.append(f"Taken as one class each, though they seem to list several: {some(joined)}. An image takes one.")
    if dataset.val and (shared := sorted(set(dataset.val.groups) & set(labeled.groups) - {""})):
        found.append(f"Groups with both labeled and validation images, which flatters the score: {some(shared)}.")
    return found


def _lists_classes(name: str, classes: list[str]) -> bool:
    parts = re.split(r'\s*[|;,"]\s*', name)
    return len(parts) > 1 and any(part in classes for part in parts)


def by_kind(skipped: list[tuple[str, str]]) -> dict[str, list[tuple[str, str]]]:
    """(image, detail) pairs under each kind of reason."""
    kinds = defaultdict(list)
    for name, reason in skipped:
        kind, _, detail = reason.partition(": ")
        kinds[kind].append((name, detail))
    return dict(kinds)


def describe_skipped(skipped: list[tuple[str, str]], limit: int = 5) -> list[str]:
    """A few lines for each kind of reason."""
    lines = []
    for kind, items in by_kind(skipped).items():
        shown = min(limit, 3) if kind == LABELED else limit  # which is usual, and calls for no action
        examples = some([f"{name}: {detail}" for name, detail in items], shown, "\n  ")
        lines.append(f"Left out, {kind} ({len(items):,}):\n  {examples}")
    return lines


def _read_error(catalog: Catalog, row: int) -> str:
    try:
        catalog.read(row)
    except UnreadableImage as error:
        return str(error)
    return "the file changed while it was read"


def _digest(*columns: np.ndarray | list[str]) -> str:
    parts = (column.tobytes() if isinstance(column, np.ndarray) else ascii(column).encode() for column in columns)
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:10]

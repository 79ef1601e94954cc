"""What is in a job's data, and what is wrong with it, without training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tailwise.core.progress import progress
from tailwise.data.catalog import Catalog
from tailwise.data.choose import choose_decoding
from tailwise.data.dataset import Dataset, notes, separate
from tailwise.data.decode import decode_batches
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.data.hints import burst_hints
from tailwise.data.job import list_job
from tailwise.data.labels import label_problems, some
from tailwise.data.reading import ColumnNames, ImageFolder, Reading, with_options
from tailwise.data.types import Images, Labeled
from tailwise.stats.bursts import SAMPLE, Bursts, find_bursts
from tailwise.stats.splits import Labels
from tailwise.stats.strata import fixed_sample

SIZE = 32  # pixels


@dataclass(frozen=True)
class Check:
    """Counts are of the images that `fit` would use. Those and `skipped` add up to every image that was found."""

    labeled: dict[str, int]  # by class, largest first
    validation: dict[str, int] | None
    pool: int
    groups: int
    bursts: int  # found among the labels that have no group, by their pixels; `fit` looks again, with its backbone
    imbalance: float  # the largest class over the smallest
    skipped: list[tuple[str, str]]  # (image, reason): damage, duplicates and overlap
    ignored: dict[str, int]  # what was not taken for an image, by kind
    notes: list[str]
    problems: list[str]  # `fit` refuses the data until these are gone
    inputs: list[Reading]  # how each folder and table was read


def check(
    labeled: Labeled,
    unlabeled: "Images | None" = None,
    val: "Labeled | None" = None,
    *,
    images: ImageFolder = None,
    columns: ColumnNames = None,
    strict: bool = False,
    channels: Sequence[int] | None = None,
) -> Check:
    """Read and decode every image, and say what `fit` would make of them.

    Args:
        labeled: A folder with a subfolder for each class, or a table of paths and labels, or a list of these.
        unlabeled: The pool.
        val: Labeled images to hold out.
        images: The folder that a table's images are in, if that is not the table's own.
        columns: The heading of each role, such as `{"path": "File", "label": "Species", "group": "Site"}`.
        strict: Count an unreadable image as a problem.
        channels: Up to three channels of multi-channel images, counted from 1.

    Raises:
        UserError: A source cannot be listed, or the images have more than three channels to choose from.
    """
    given, pool, held_out = job = list_job(with_options(labeled, images, columns), unlabeled, val)
    problems = label_problems(Catalog.concat([given, held_out or Catalog()]))
    dataset = separate(given, pool, held_out)
    decoding = choose_decoding(Catalog.concat([dataset.labeled, dataset.pool]), channels)
    damaged, blank = _decode_all(dataset.images, decoding)
    dataset = replace(dataset.drop(damaged), strict=strict, decoding=decoding)
    bursts = _bursts(dataset)

    counts = dict(Counter(dict.fromkeys(dataset.classes, 0) | Counter(dataset.labeled.labels)).most_common())
    present = [count for count in counts.values() if count] or [1]
    found = [note for reading in job.readings for note in reading.notes]
    found += notes(dataset) + _thin_classes(dataset, counts)
    if bursts.count:
        found.append(bursts.describe())
    if decoding != EMPTY:
        found.append(decoding.describe())
    if blank:
        found.append(f"Images of one flat colour ({len(blank):,}), which are used as they are: {some(blank)}.")
    if unlabeled is not None and not len(dataset.pool):
        found.append("The pool has no usable images that are not labeled already.")
    return Check(
        labeled=counts,
        validation=None if dataset.val is None else dict.fromkeys(counts, 0) | Counter(dataset.val.labels),
        pool=len(dataset.pool),
        groups=len(set(dataset.labeled.groups) - {""}),
        bursts=bursts.count,
        imbalance=max(present) / min(present),
        skipped=dataset.skipped,
        ignored=dict(given.ignored + pool.ignored + (held_out or Catalog()).ignored),
        notes=found,
        problems=problems + dataset.problems(),
        inputs=job.readings,
    )


def _decode_all(images: Catalog, decoding: Decoding) -> tuple[dict[int, str], list[str]]:
    damaged, blank = {}, []
    with progress("Decoding", len(images)) as bar:
        for batch in decode_batches(images, SIZE, 256, decoding):
            flat = (batch.pixels == batch.pixels[:, :1, :1]).all(axis=(1, 2, 3))
            for row, error, is_flat in zip(batch.rows.tolist(), batch.errors, flat, strict=True):
                if error:
                    damaged[row] = error
                elif is_flat:
                    blank.append(images.where(row))
            bar.update(len(batch.rows))
    return damaged, blank


def _bursts(dataset: Dataset) -> Bursts:
    labels = Labels.of(dataset.labels, dataset.labeled.group_numbers(), num_classes=len(dataset.classes))
    if dataset.problems() or (labels.groups >= 0).all():
        return Bursts(labels.groups)
    pool = dataset.pool.take(fixed_sample(len(dataset.pool), SAMPLE))
    pixels = np.concatenate(
        [batch.pixels for batch in decode_batches(Catalog.concat([dataset.labeled, pool]), SIZE, 256, dataset.decoding)]
    )
    return find_bursts(pixels[: len(labels)], labels, pixels[len(labels) :], partial(burst_hints, dataset.labeled))


def _thin_classes(dataset: Dataset, counts: dict[str, int]) -> list[str]:
    found = []
    if single := [repr(name) for name, count in counts.items() if count == 1]:
        found.append(
            f"Classes with one labeled image, which is trained on and so cannot be scored: {some(single, 10)}."
        )
    if dataset.val is not None:
        absent = np.setdiff1d(np.arange(len(dataset.classes)), dataset.val_labels)
        if len(absent):
            found.append(f"Classes without validation images: {some([repr(dataset.classes[i]) for i in absent], 10)}.")
    return found

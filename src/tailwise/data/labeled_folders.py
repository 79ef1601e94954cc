"""A folder that is given as labeled images: classes, the parts of a data set, or images with their table."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from tailwise.core.errors import UserError
from tailwise.data.catalog import Catalog
from tailwise.data.class_folders import label_by_folder
from tailwise.data.folders import is_visible_folder, list_folder, without_masks
from tailwise.data.headings import plain
from tailwise.data.label_cells import HELD_OUT, PARTS, POOL, TRAIN
from tailwise.data.labels import some
from tailwise.data.reading import Reading, ReadOptions
from tailwise.data.roles import NoSuchColumn
from tailwise.data.tables import read_table

# Where Hugging Face, Roboflow and Camtrap DP keep a folder's labels.
_LABEL_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv", "observations.csv")


def list_labeled_folder(folder: Path, options: ReadOptions) -> Catalog:
    images = without_masks(list_folder(folder))
    if not len(images):
        return images
    table = (
        None if options.level("label") else next((at for name in _LABEL_FILES if (at := folder / name).is_file()), None)
    )
    passed_over = None
    if table:
        try:
            return _with_unlisted(read_table(table, True, replace(options, images=None)), images)
        except NoSuchColumn as error:  # it may hold captions, beside class folders
            passed_over = error
        except UserError as error:
            raise UserError(
                f"{error}\nTo go by the folders and not by {table}, add --columns label=folder:1."
            ) from None
    if not options.level("label") and (parts := _parts(folder, images)):
        catalog = _list_parts(folder, parts, options)
    else:
        catalog = images
        label_by_folder(catalog, folder, options)
    if passed_over and not any(catalog.labels):
        raise passed_over
    if passed_over:
        catalog.readings[0].notes.append(f"The labels are taken from the folders, as {passed_over}")
    return catalog


def _with_unlisted(listed: Catalog, images: Catalog) -> Catalog:
    """Images that the folder's table leaves out join the pool."""
    named = set(listed.names)
    catalog = Catalog.concat([listed, images.take([row for row, name in enumerate(images.names) if name not in named])])
    catalog.ignored = images.ignored - Counter({f"{Path(listed.readings[0].source).suffix} files": 1})
    return catalog


def _parts(folder: Path, images: Catalog) -> dict[str, str | None]:
    """What each subfolder is, if they are the parts of a data set. `train` and `pool` can also be two classes."""
    tops = sorted({name.partition("/")[0] for name in images.names if "/" in name})
    parts = {name: PARTS.get(plain(name)) for name in tops}
    training = [name for name, part in parts.items() if part == TRAIN]
    if not training or {HELD_OUT, POOL}.isdisjoint(parts.values()):
        return {}
    with os.scandir(folder / training[0]) as entries:
        has_labels = any(is_visible_folder(entry) or entry.name in _LABEL_FILES for entry in entries)
    if not has_labels and set(parts.values()) == {TRAIN, HELD_OUT}:
        raise UserError(
            f"The folders in {folder} are parts of a data set, and {folder / training[0]} has no class folders. Give "
            "the table that holds its labels. If they are classes after all, add --columns label=folder:1."
        )
    return parts if has_labels else {}


def _list_parts(folder: Path, parts: dict[str, str | None], options: ReadOptions) -> Catalog:
    listed = {
        name: without_masks(list_folder(folder / name)) if part == POOL else list_labeled_folder(folder / name, options)
        for name, part in parts.items()
        if part
    }
    classes = {label for name in listed if parts[name] == TRAIN for label in listed[name].labels} - {""}
    if len({label for catalog in listed.values() for label in catalog.labels} - {""}) < 2:
        raise UserError(
            f"The folders in {folder} are parts of a data set, with no class folders. Give its label table."
        )
    if len(classes) < 2:
        together = " ".join(str(folder / name) for name in sorted(listed, reverse=True) if any(listed[name].labels))
        raise UserError(
            f"The folders in {folder} are parts of a data set, and the part to train on has only "
            f"{some(sorted(map(repr, classes))) or 'unlabeled images'}. To learn from all of them, give them together: "
            f"{together}"
        )
    for name, catalog in listed.items():
        catalog.readings = catalog.readings or [Reading(str(folder / name), str(folder / name))]
        if parts[name] == HELD_OUT and classes.isdisjoint(catalog.labels):  # such as test/unknown, in a competition
            catalog.labels = [""] * len(catalog)
            catalog.readings[0].notes.append(f"{folder / name} has none of the classes, so its images join the pool.")
        elif parts[name] == HELD_OUT:
            catalog.held_out = [True] * len(catalog)
    catalog = Catalog.concat(listed.values())
    if others := [name for name, part in parts.items() if part is None]:
        catalog.readings[0].notes.append(f"Passed over in {folder}, as no part to train or test on: {some(others)}.")
    return catalog

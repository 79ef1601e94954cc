"""What users give as LABELED, POOL or IMAGES, as a catalog."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tailwise.core.errors import UserError
from tailwise.core.files import existing, user_path
from tailwise.core.progress import log
from tailwise.data.arrays import dataset_catalog, is_dataset, with_labels
from tailwise.data.catalog import Catalog
from tailwise.data.finder import Finder
from tailwise.data.folders import HIDDEN, folders_to, list_folder, without_masks
from tailwise.data.formats import IMAGE_SUFFIXES
from tailwise.data.grids import FRAME, is_frame
from tailwise.data.headings import plain
from tailwise.data.labeled_folders import list_labeled_folder
from tailwise.data.labels import require_sound_labels, some
from tailwise.data.limits import limit_rows
from tailwise.data.origins import MOST_BANDS, Files, Memory, is_tensor
from tailwise.data.page_rows import with_corrections
from tailwise.data.reading import Inputs, Reading, ReadOptions, announce
from tailwise.data.tables import TABLE_SUFFIXES, read_frame, read_table

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def list_images(source: Any, *, allow_empty: bool = False) -> Catalog:
    """A folder, table or file; or a PIL image, an array, a list of any of these, or a Catalog. Labels are not read."""
    inputs = Inputs.of(source)
    return _announced(images_of(inputs.sources, inputs.options, allow_empty=allow_empty), inputs)


def list_labeled(sources: Any, *, check_labels: bool = True) -> Catalog:
    """One or several class folders, tables or Catalogs. Rows with an empty label are kept."""
    inputs = Inputs.of(sources)
    catalog = _announced(labeled_of(inputs.sources, inputs.options), inputs)
    if check_labels:
        require_sound_labels(catalog)
    return catalog


def images_of(source: Any, options: ReadOptions, *, allow_empty: bool = False) -> Catalog:
    """`list_images`, for one input of several."""
    if isinstance(source, Catalog):
        return source
    if isinstance(source, str | os.PathLike):
        catalog = _list_path(existing(source), False, options)
    elif is_frame(source):
        catalog = read_frame(source, False, options)
    elif is_dataset(source):
        catalog = dataset_catalog(source, labeled=False)
    elif _is_pair(source):
        raise UserError("No labels are taken here. Give the images alone, and not a pair (images, labels).")
    elif isinstance(source, Image.Image | bytes) or _is_one_array(source):
        catalog = Catalog.from_memory([source])
    elif getattr(source, "ndim", 0) > 2:
        catalog = Catalog.from_memory(source)
    elif hasattr(source, "__iter__"):
        catalog = _list_items(list(source), options)
    else:
        raise UserError(f"Images must be a path, PIL images or arrays, not {type(source).__name__}.")
    if not len(catalog) and not allow_empty:
        place = f" in {source}" if isinstance(source, str | os.PathLike) else ""
        raise UserError(f"There are no images{place}.{_ignored(catalog)}")
    return catalog


def labeled_of(sources: Any, options: ReadOptions) -> Catalog:
    """`list_labeled`, for one input of several."""
    given = list(sources) if isinstance(sources, list | tuple) and not _is_pair(sources) else [sources]
    parts = [_list_labeled_source(source, options) for source in given]
    catalog = with_corrections(parts[0] if len(parts) == 1 else Catalog.concat(parts))
    names = list(map(_title, given))
    shown = ", ".join(names) or "An empty list"
    limit_rows(len(catalog), shown)
    if not any(catalog.labels):
        notes = "".join(f" {note}" for reading in catalog.readings for note in reading.notes)
        raise UserError(
            f"{shown} has no labeled images. Give a folder with one subfolder per class, or a table with the "
            f"columns `path` and `label` filled in.{_ignored(catalog)}{notes}"
        )
    for name, part in zip(names, parts, strict=True):
        if not any(part.labels):
            log.warning("%s has no labels. Was it saved after it was filled in?", name)
    return catalog


def require_named_columns(options: ReadOptions, readings: Sequence[Reading]) -> None:
    """A table that lacks a named column goes by its own headings. If all of them lack it, it is mistyped."""
    headings = dict.fromkeys(heading for reading in readings for heading in reading.headings if heading)
    known = set(map(plain, headings))
    for role, name in options.columns.items():
        is_known = plain(name) in known or known.issuperset(map(plain, name.split("+")))
        if name and not is_known and not options.level(role):
            seen = f" The headings are {some(list(map(repr, headings)), 20)}." if headings else ""
            raise UserError(f"--columns names {name!r} as the {role}, and no table has that column.{seen}")


def _announced(catalog: Catalog, inputs: Inputs) -> Catalog:
    if not isinstance(inputs.sources, Catalog):
        require_named_columns(inputs.options, catalog.readings)
        announce([reading for reading in catalog.readings if reading.columns or reading.notes])
    return catalog


def _list_labeled_source(source: Any, options: ReadOptions) -> Catalog:
    if isinstance(source, Catalog):
        return source
    if is_frame(source):
        return read_frame(source, True, options)
    if is_dataset(source):
        return dataset_catalog(source, labeled=True)
    if _is_pair(source):
        return with_labels(_list_stack(source[0], options), source[1])
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            "Labeled images must be a folder, a table's path, a DataFrame, a torch Dataset or a tuple "
            f"(images, labels), not {type(source).__name__}."
        )
    return _list_path(existing(source), True, options)


def _is_pair(source: Any) -> bool:
    """(images, labels), as against a tuple of two sources or of two images."""
    if not (isinstance(source, tuple) and len(source) == 2 and all(map(_is_column, source))):
        return False
    images, labels = source
    return isinstance(images, list) or getattr(images, "ndim", 0) > 3 or getattr(labels, "ndim", 1) == 1


def _is_column(value: Any) -> bool:
    return isinstance(value, list) or (getattr(value, "ndim", 0) > 0 and not is_frame(value))


def _list_stack(images: Any, options: ReadOptions) -> Catalog:
    if getattr(images, "ndim", 0) == 2:
        raise UserError(
            f"The images have the shape {list(images.shape)}. Reshape them to images x height x width, or if they are "
            "features, use tailwise.TailwiseClassifier."
        )
    return Catalog.from_memory(images) if getattr(images, "ndim", 0) > 2 else _list_items(list(images), options)


def _title(source: Any) -> str:
    if isinstance(source, str | os.PathLike | Catalog):
        return str(source)
    return FRAME if is_frame(source) else "The pair of images and labels" if _is_pair(source) else type(source).__name__


def _list_path(path: Path, labeled: bool, options: ReadOptions) -> Catalog:
    if path.is_dir():
        catalog = list_labeled_folder(path, options) if labeled else _list_unlabeled_folder(path, options)
        if not len(catalog) and (shards := sorted(path.glob("[!.]*.parquet"))):
            return _list_shards(shards, labeled, options)
        if len(catalog) and catalog.ignored.keys() - {HIDDEN}:
            log.info("%s has %s images.%s", path, f"{len(catalog):,}", _ignored(catalog))
        return catalog
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_table(path, labeled, options)
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise UserError(f'{path} is in a format that cannot be read. Save it as .xlsx or as "CSV UTF-8".')
    if path.suffix.lower() in _ARCHIVES:
        raise UserError(f"{path} is an archive. Unpack it first.")
    if labeled:
        raise UserError(f"{path} is neither a folder of classes nor a table ({', '.join(TABLE_SUFFIXES)}).")
    return Catalog.of(Files(path.parent), [path.name], "")


def _list_unlabeled_folder(folder: Path, options: ReadOptions) -> Catalog:
    catalog, level = without_masks(list_folder(folder)), options.level("group")
    if level:
        catalog.groups = [folders_to(name, level) for name in catalog.names]
    catalog.readings = [Reading(str(folder), str(folder), group_level=level)]
    return catalog


def _list_shards(shards: list[Path], labeled: bool, options: ReadOptions) -> Catalog:
    """A Hugging Face data set that is cut into several files."""
    splits = sorted({"train", "test", "validation"} & {shard.stem.split("-")[0] for shard in shards})
    if len(splits) > 1:
        raise UserError(f"{shards[0].parent} mixes the splits {' and '.join(splits)}. Give the files of one of them.")
    catalog = Catalog.concat(read_table(shard, labeled, options) for shard in shards)
    catalog.readings = [replace(catalog.readings[0], source=str(shards[0].parent))]
    limit_rows(len(catalog), shards[0].parent)
    if len(set(catalog.names)) < len(catalog):
        catalog.names = [catalog.reference(row, shards[0].parent) for row in range(len(catalog))]
    return catalog


def _list_items(items: list[Any], options: ReadOptions) -> Catalog:
    """Each file or image gives one row, found or not, so that results line up with the list.

    Folders and tables give all of theirs. A missing path that is not named like an image is a mistyped one of those.
    """
    memory, finder = Memory(items), Finder(Path())
    catalog = Catalog.of(memory, range(len(items)), "")
    expanded = {}
    for row, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            path = user_path(item)
            found, suffix = finder.find(str(path)), path.suffix.lower()
            is_image = (
                suffix not in (*TABLE_SUFFIXES, *_OTHER_SPREADSHEETS, *_ARCHIVES)
                if found
                else suffix[1:] in IMAGE_SUFFIXES
            )
            if not is_image or path.is_dir():
                expanded[row] = images_of(item, options, allow_empty=True)
                if not len(expanded[row]) and len(items) > 1:
                    log.warning("There are no images in %s.%s", item, _ignored(expanded[row]))
            catalog.names[row] = path.as_posix()
            catalog.origins[row], catalog.locations[row] = found or (finder.files, str(path))
        elif is_frame(item) or is_dataset(item):
            expanded[row] = images_of(item, options, allow_empty=True)
        elif not isinstance(item, Image.Image | bytes) and not hasattr(item, "__array__"):
            raise UserError(f"Item {row} of the images is a {type(item).__name__}, not a path, PIL image or array.")
    if expanded:
        catalog = Catalog.concat(expanded[row] if row in expanded else catalog.take([row]) for row in range(len(items)))
        limit_rows(len(catalog), "The list of images")
    return catalog


def _is_one_array(source: Any) -> bool:
    shape: Any = getattr(source, "shape", ())
    is_picture = len(shape) == 2 or (len(shape) == 3 and shape[2] <= MOST_BANDS)
    if is_tensor(source):
        return is_picture or (len(shape) == 3 and shape[0] in (1, 3))
    return is_picture and np.asarray(source).dtype.kind in "buif"


def _ignored(catalog: Catalog) -> str:
    kinds = [f"{kind}: {count:,}" for kind, count in catalog.ignored.most_common()]
    return f" Passed over: {some(kinds, 8, '; ')}." if kinds else ""

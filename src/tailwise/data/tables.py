"""Tables of paths and labels, and Hugging Face image Parquet, as catalogs."""

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.data.camtrap import is_observations, join_media
from tailwise.data.catalog import Catalog
from tailwise.data.finder import Located
from tailwise.data.folders import folder_name, folders_to
from tailwise.data.grids import SEVERAL, Grid, frame_grid, json_grid, parquet_grid
from tailwise.data.headings import header_score, numbered_header, plain
from tailwise.data.label_cells import (
    HELD_OUT,
    PARTS,
    each_distinct,
    one_hot_labels,
    one_label_each,
    without_markers,
    without_predicted,
)
from tailwise.data.labels import clean_label, some
from tailwise.data.limits import limit_rows
from tailwise.data.origins import ParquetImages
from tailwise.data.own_rows import is_own_table, own_marks, refuse_predictions
from tailwise.data.reading import NO_OPTIONS, Reading, ReadOptions
from tailwise.data.roles import Roles
from tailwise.data.sections import split_sections
from tailwise.data.sheets import read_csv
from tailwise.data.workbooks import UNCOMPUTED, read_workbook

_SHEETS = dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_csv) | dict.fromkeys((".xlsx", ".xlsm"), read_workbook)
_JSON = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (*_SHEETS, *_JSON, ".parquet")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how `csv_line` writes a byte of a name that is not UTF-8


def read_table(path: Path, labeled: bool, options: ReadOptions = NO_OPTIONS) -> Catalog:
    """With `labeled`, the table must have labels and each labeled file must exist. Without, labels are not read."""
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path, labeled, options)
    grids = _read_grids(path, options)
    if is_observations(grids[0]):
        if not (media := path.with_stem("media")).is_file():
            raise UserError(f"{path} names its images by mediaID, and must be joined to {media}, which is missing.")
        grids = [join_media(grids[0], _read_grids(media, NO_OPTIONS)[0])]
    parts = [_catalog(grid, path.parent, labeled, options) for grid in grids]
    if len(parts) == 1:
        return parts[0]
    pasted = Catalog.concat(parts)
    catalog = pasted.take(np.argsort(pasted.lines))
    catalog.readings = pasted.readings
    return catalog


def read_frame(frame: Any, labeled: bool, options: ReadOptions = NO_OPTIONS) -> Catalog:
    """A DataFrame's paths start from the working folder."""
    return _catalog(frame_grid(frame), Path(), labeled, options)


def _read_grids(path: Path, options: ReadOptions) -> list[Grid]:
    score = functools.partial(header_score, options=options)
    try:
        if path.suffix.lower() in _JSON:
            return [json_grid(path)]
        line, rows = _SHEETS[path.suffix.lower()](path, score)
        header = next(rows, [])
        rows = itertools.chain([header], rows)
        if options.columns.get("path", "").isdigit() and header != numbered_header(len(header)) and not score(header):
            line, rows = line - 1, itertools.chain([numbered_header(len(header))], rows)  # it was the first row of ids
        return split_sections(str(path), line, rows, score)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


def _read_parquet(path: Path, labeled: bool, options: ReadOptions) -> Catalog:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            limit_rows(file.metadata.num_rows, path)
            images = ParquetImages.find_column(file.schema_arrow)
            grid = parquet_grid(path, file, [name for name in file.schema_arrow.names if name != images])
            if not images:
                return _catalog(grid, path.parent, labeled, options)
            roles = Roles(grid, options, labeled=labeled, has_images=True)
            names = list(roles.cells("path"))
            if not any(names) and file.schema_arrow.field(images).type.get_field_index("path") >= 0:
                names = file.read([f"{images}.path"]).flatten()[0].to_pylist()
    except pa.ArrowException as error:
        raise UserError(f"{path} is damaged, or is no Parquet file ({error}).") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None
    if not all(names) or len(set(names)) < len(grid):
        names = [f"{path.name}#{row}" for row in range(len(grid))]
    catalog = Catalog.of(ParquetImages(path), range(len(grid)), str(path), names=names, lines=list(grid.lines))
    _fill(catalog, grid, roles, labeled, options)
    return catalog


def _catalog(grid: Grid, folder: Path, labeled: bool, options: ReadOptions) -> Catalog:
    images, options = options.images, NO_OPTIONS if is_own_table(grid) else options
    roles = Roles(grid, options, labeled=labeled)
    if labeled:
        refuse_predictions(grid, roles.places.get("label"))
    _refuse_broken_rows(grid, roles)
    if not all(map(str.strip, roles.cells("path"))):  # such as a row of totals
        grid = roles.grid = grid.take([row for row, cell in enumerate(roles.cells("path")) if cell.strip()])
    located = Located(_written_paths(roles), folder, options.images)
    if located.missing and images and not options.images:  # our own table was moved away from its images
        located, options = Located(_written_paths(roles), folder, images), ReadOptions(images)
    columns: dict[str, Any] = {"names": located.names, "origins": located.origins, "lines": list(grid.lines)}
    catalog = Catalog.of(None, located.locations, grid.source, **columns, **own_marks(grid, roles.places["path"]))
    _fill(catalog, grid, roles, labeled, options)
    catalog.readings[0].image_folder = str(located.folder)
    _refuse_unfound(catalog, located, options)
    return catalog


def _written_paths(roles: Roles) -> Sequence[str]:
    paths = roles.cells("path")
    if "\\udc" in "".join(paths):
        paths = [_ESCAPED_BYTE.sub(lambda escape: chr(int(escape[1], 16)), path) for path in paths]
    if "folder" not in roles.places:
        return paths
    is_named = bool(roles.named.get("folder"))  # unasked, a folder column only repeats what a whole path says
    folders = each_distinct(lambda cell: cell.strip().rstrip("/\\"), roles.cells("folder"))
    return [
        f"{folder}/{path.lstrip()}" if folder and (is_named or not ("/" in path or "\\" in path)) else path
        for folder, path in zip(folders, paths, strict=True)
    ]


def _fill(catalog: Catalog, grid: Grid, roles: Roles, labeled: bool, options: ReadOptions) -> None:
    """Everything but where the images are."""
    reading = Reading(grid.source, columns=roles.headings(), headings=list(grid.header), notes=roles.notes)
    catalog.readings = [reading]
    if level := options.level("group"):
        reading.columns.pop("group", None)
        reading.group_level, catalog.groups = level, [folders_to(name, level) for name in catalog.names_from_top()]
    else:
        catalog.groups = each_distinct(clean_label, roles.cells("group"))
    if not labeled:
        catalog.table_columns = _other_columns(grid, roles)
        return
    if roles.one_hot:
        labels = one_hot_labels(grid, roles.one_hot, reading.notes)
    elif "label" not in roles.places and (level := options.level("label")):
        reading.folder_level = level
        labels = [clean_label(folder_name(name, level)) for name in catalog.names_from_top()]
    else:
        labels = each_distinct(clean_label, roles.cells("label"))
    if "status" in roles.places:
        labels = without_predicted(grid, labels, roles.cells("status"), reading.notes)
    if not is_own_table(grid):  # there the user types the model's own classes
        labels = without_markers(grid, labels, reading.notes)
    catalog.labels = one_label_each(grid, labels, catalog.locations, reading.notes)
    catalog.held_out = each_distinct(lambda cell: PARTS.get(plain(cell)) == HELD_OUT, roles.cells("split"))


def _other_columns(grid: Grid, roles: Roles) -> dict[str, list[str]]:
    """All but the one that is headed `path`, by heading. One that has none, or a repeated one, gets its number."""
    columns: dict[str, list[str]] = {}
    for at, (heading, cells) in enumerate(zip(map(str.strip, grid.header), grid.columns, strict=True)):
        if (heading or any(cells)) and not (plain(heading) == "path" and at == roles.places.get("path")):
            name = heading if heading and heading not in columns else f"{heading or 'column'}_{at + 1}"
            columns[name] = ["" if cell in (SEVERAL, UNCOMPUTED) else cell for cell in cells]
    return columns


def _refuse_broken_rows(grid: Grid, roles: Roles) -> None:
    for column in (grid.columns[at] for at in (*roles.places.values(), *roles.one_hot)):
        if UNCOMPUTED in column:
            raise UserError(
                f"{grid.where(column.index(UNCOMPUTED))} has a formula with no stored value. Open the file in a "
                "spreadsheet, and save it."
            )
    if not all(map(str.strip, roles.cells("path"))):
        for row, (path, label) in enumerate(zip(roles.cells("path"), roles.cells("label"), strict=True)):
            if label.strip() and not path.strip():
                raise UserError(f"{grid.where(row)} has the label {clean_label(label)!r} but no path.")


def _refuse_unfound(catalog: Catalog, located: Located, options: ReadOptions) -> None:
    """A few missing unlabeled files are skipped later, like damaged ones. A label is never dropped that way."""

    def refuse(rows: Sequence[int], fault: str, remedy: str) -> None:
        others = [str(catalog.lines[row]) for row in rows[1:]]
        also = f" The same goes for row{'s' * (len(others) > 1)} {some(others)}." if others else ""
        raise UserError(f"{catalog.sources[0]} row {catalog.lines[rows[0]]}: {fault}.{also} {remedy}")

    if rows := sorted(located.ambiguous):
        searched = options.images or "the table's folder"
        refuse(
            rows,
            f"{catalog.names[rows[0]]} could be {some(located.ambiguous[rows[0]], 3, ' or ')}, under {searched}",
            "Give the one folder that is meant with --images, or a column of folders with --columns folder=HEADING.",
        )
    if rows := located.shared:
        refuse(
            rows[:1],
            f"it names another folder than row {catalog.lines[rows[1]]}, and only {catalog.address(rows[0])} fits both",
            "Give --images a folder that holds the images of both.",
        )
    missing = located.missing
    if rows := missing if 2 * len(missing) > len(catalog) else [row for row in missing if catalog.labels[row]]:
        remedy = f"It was looked for in every folder under {options.images}, which --images gave."
        if options.images is None:
            remedy = "Paths are relative to the table's folder. If the images are elsewhere, add --images FOLDER."
        if other := located.elsewhere.get(rows[0]):
            remedy += f" {other} has that name, but in another folder, so it may be another picture."
        refuse(rows, f"there is no file {catalog.address(rows[0])}", remedy)

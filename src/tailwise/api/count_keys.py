"""What `count` splits a set of images by, and which of them show one visit."""

import functools
import posixpath
from collections.abc import Sequence

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.capture_times import capture_times
from tailwise.data.catalog import Catalog
from tailwise.data.folders import folders_to
from tailwise.data.headings import BURST_HEADINGS, plain
from tailwise.data.hints import BURST_SECONDS, runs_in_time
from tailwise.data.labels import clean_label, some
from tailwise.data.reading import folder_level

_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}
_LONGEST_USUAL_BURST = 100  # frames; groups that are mostly larger are sites or cameras
_LEAST_TIMED = 0.5  # of the images; with fewer capture times, most frames would count as visits


def key_values(catalog: Catalog, keys: Sequence[str]) -> list[Sequence[str]]:
    """For each key, each image's value. It is empty where that is unknown."""
    times = functools.cache(lambda: capture_times(catalog))

    def values(key: str) -> Sequence[str]:
        if key == "folder":
            return [posixpath.dirname(name) or "." for name in catalog.names]
        if key == "group" and any(catalog.groups):
            return catalog.groups
        if found := _column_or_level(catalog, key):
            return found
        if key not in _PERIODS:
            columns = f" The table has {some(list(catalog.table_columns), 20)}." if catalog.table_columns else ""
            raise UserError(
                f"--by takes folder, folder:DEPTH, day, month, year or a table's column, not {key!r}.{columns}"
            )
        if not any(times()):
            raise UserError(
                f"--by {key} needs capture times. These images have none in their EXIF data, nor a table with a "
                "`timestamp` or `date` column that is written year first."
            )
        if untimed := times().count(None):
            log.warning("Images with no capture time (%s) are counted under an empty %s.", f"{untimed:,}", key)
        return [time.strftime(_PERIODS[key]) if time else "" for time in times()]

    return list(map(values, keys))


def burst_numbers(catalog: Catalog, named: str | None) -> np.ndarray:
    """Equal numbers for the frames of one burst. `named` is the column or folder level that the user gave."""
    places = [group or posixpath.dirname(name) for group, name in zip(catalog.groups, catalog.names, strict=True)]
    known = (heading for wanted in BURST_HEADINGS for heading in catalog.table_columns if plain(heading) == wanted)
    heading = named if named is not None else next((name for name in known if any(catalog.table_columns[name])), "")
    if heading:  # each camera may number its bursts from 1
        cells = _column_or_level(catalog, heading) or catalog.groups
        return _numbered([cell and (place, cell) for place, cell in zip(places, cells, strict=True)], f"`{heading}`")
    times = capture_times(catalog, to_the_minute=True)
    if times.count(None) <= (1 - _LEAST_TIMED) * len(times):
        cameras = list(zip(catalog.groups, map(posixpath.dirname, catalog.names), strict=True))
        runs = runs_in_time(cameras, times).tolist()
        return _numbered([run + 1 for run in runs], f"capture times within {BURST_SECONDS} s in one folder")
    is_headed_group = any(plain(reading.columns.get("group", "")) == "group" for reading in catalog.readings)
    sizes = np.unique([group for group in catalog.groups if group], return_counts=True)[1]
    if is_headed_group and len(sizes) and np.median(sizes) <= _LONGEST_USUAL_BURST:
        return _numbered(catalog.groups, "`group`")
    raise UserError(
        "--unit burst needs to know which frames belong together, and most of these images have no capture time. "
        "Give a table with a `burst` column, name another with --columns burst=HEADING, or, if each burst has its own "
        "folder, add --columns burst=folder:DEPTH."
    )


def _column_or_level(catalog: Catalog, key: str) -> Sequence[str] | None:
    if level := folder_level(key):
        return [folders_to(name, level) or "." for name in catalog.names_from_top()]
    alike = (cells for heading, cells in catalog.table_columns.items() if plain(heading) == plain(key))
    cells = catalog.table_columns.get(key) or next(alike, None)
    return cells and list(map(clean_label, cells))


def _numbered(bursts: Sequence[object], basis: str) -> np.ndarray:
    """An image whose burst is empty or zero is one by itself."""
    first_rows: dict[object, int] = {}
    numbers = np.array([first_rows.setdefault(burst, row) if burst else row for row, burst in enumerate(bursts)])
    log.info("The %s images come in %s bursts, by %s.", f"{len(numbers):,}", f"{len(np.unique(numbers)):,}", basis)
    return numbers

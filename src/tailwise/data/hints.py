"""What file names and capture times suggest about which images belong to one burst. Their looks must bear it out."""

import posixpath
import re
from collections.abc import Hashable, Sequence
from datetime import datetime

import numpy as np

from tailwise.data.capture_times import exif_time
from tailwise.data.catalog import Catalog

BURST_SECONDS = 60  # between two frames; camera traps are set to rest at least this long between visits
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,15})\D*")


def burst_hints(catalog: Catalog) -> dict[str, np.ndarray]:
    """By kind of hint, the likeliest first: equal numbers for images that may belong together, and -1 for none."""
    folders = [posixpath.dirname(name) for name in catalog.names]
    # The suffix may hold a digit, as .jp2 does.
    parts = [_LAST_NUMBER.fullmatch(posixpath.splitext(name)[0]) for name in catalog.names]
    stems, numbers = [part and part[1] for part in parts], [part and int(part[2]) for part in parts]
    return {
        "capture times": runs_in_time(folders, [exif_time(catalog, row) for row in range(len(catalog))]),
        "file names": _runs(stems, numbers, np.inf),
        "file numbers": _runs(stems, numbers, 1),
        "folders": _runs(folders, [0] * len(catalog), 0),
    }


def _runs(kinds: Sequence[Hashable], places: Sequence[float | None], gap: float) -> np.ndarray:
    """Numbers the runs of one kind in which each place is within `gap` of the one before."""
    runs, run, last = np.full(len(places), -1), -1, None
    known = [(str(kinds[row]), place, row) for row, place in enumerate(places) if place is not None]
    for kind, place, row in sorted(known):
        run += last is None or kind != last[0] or place - last[1] > gap
        runs[row], last = run, (kind, place)
    return runs


def runs_in_time(cameras: Sequence[Hashable], times: Sequence[datetime | None]) -> np.ndarray:
    """Equal numbers for the frames that one camera took in quick succession, and -1 where there is no time."""
    seconds = [None if time is None else (time - datetime.min).total_seconds() for time in times]
    return _runs(cameras, seconds, BURST_SECONDS)

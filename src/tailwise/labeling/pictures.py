"""An image as the browser gets it, and the others of its burst."""

import io
import threading

import numpy as np
from PIL import Image

from tailwise.data.catalog import Catalog
from tailwise.data.decode import as_unreadable
from tailwise.data.decoding import Decoding
from tailwise.data.formats import open_image
from tailwise.data.hints import burst_hints
from tailwise.data.pixels import to_eight_bits
from tailwise.labeling.likeness import Likeness

THUMBNAIL, FULL = 320, 4096  # the longest side; a tile is half as wide, and screens may have two pixels to a point
STRIP = 12  # images beside the zoomed one
SAME_SCENE = 0.6  # likeness from which files with consecutive numbers count as one burst
_decoders = threading.Semaphore(2)  # a browser asks for six images at once, and each may be huge


def picture(data: bytes, side: int, decoding: Decoding) -> bytes:
    """The whole upright frame as a JPEG. A file's own bytes are never sent: browsers lack most scientific formats."""
    with _decoders, as_unreadable():
        opened = open_image(data, decoding)
        if isinstance(opened, Image.Image):
            opened.draft(None, (side, side))
        image = to_eight_bits(opened, decoding)
        image.thumbnail((side, side))
        image.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        return file.getvalue()


def companions(image: int, catalog: Catalog, likeness: Likeness | None) -> tuple[str, list[int]]:
    """What relates them, and the images: its group, else its burst, else its look-alikes."""
    if group := catalog.groups[image]:
        members = np.array([row for row, name in enumerate(catalog.groups) if name == group])
        return f"Group {group}", np.sort(members[np.argsort(abs(members - image))[:STRIP]]).tolist()
    around = np.arange(max(image - STRIP // 2, 0), min(image + STRIP // 2, len(catalog)))
    hints, own = burst_hints(catalog.take(around)), image - around[0]
    together = {name: (runs == runs[own]) & (runs >= 0) for name, runs in hints.items()}
    if together["capture times"].sum() > 1:
        return "Its burst, by capture time", around[together["capture times"]].tolist()
    if likeness is None or not likeness.placed[image]:
        return "", [image]
    points = likeness.of_images(around)
    if (alike := together["file numbers"] & (points @ points[own] > SAME_SCENE)).sum() > 1:
        return "Its burst, by file number and looks", around[alike].tolist()
    return "Look-alikes", likeness.nearest(np.array([image]), likeness.placed, STRIP)[0].tolist()

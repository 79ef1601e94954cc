"""When each image was taken, by its table or its EXIF data. Times are the camera's own, with no zone."""

import io
import re
from contextlib import suppress
from datetime import datetime

from PIL import ExifTags, Image

from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.headings import plain

_HEADINGS = ("timestamp", "datetime", "datetimeoriginal", "capturetime", "datecaptured", "date", "objectdate")
_CLOCK_HEADINGS = ("time", "objecttime")  # beside a date
_DATE_LENGTH = len("2024-05-01")
_WITH_EXIF = ("JPEG", "TIFF", "PNG", "WEBP")
# Only with the year first is there no doubt which number is the month.
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/:.]?(\d\d)[-/:.]?(\d\d)(?:[ T_](\d\d?):?(\d\d)(?::?(\d\d))?[-+.:\dZ]*( ?[AP]M)?)?", re.IGNORECASE
)


def capture_times(catalog: Catalog, *, to_the_minute: bool = False) -> list[datetime | None]:
    """A table's column wins, as people correct a camera's clock there."""
    columns = {plain(heading): cells for heading, cells in catalog.table_columns.items()}
    heading = next((name for name in _HEADINGS if name in columns), None)
    cells = [cell.strip() for cell in columns[heading]] if heading else [""] * len(catalog)
    if clock := next((columns[name] for name in _CLOCK_HEADINGS if name in columns), None):
        cells = [
            f"{day} {time}".strip() if 0 < len(day) <= _DATE_LENGTH else day
            for day, time in zip(cells, clock, strict=True)
        ]
    if unclear := next((cell for cell in cells if cell and not parse_time(cell)), None):
        log.warning(
            "The table's time %r is not written year first, as 2024-05-01 05:30 is. EXIF is used instead.", unclear
        )
    if to_the_minute and not any(len(cell) > _DATE_LENGTH for cell in cells):  # among times, a bare date is midnight
        cells = [""] * len(cells)
    times = []
    with progress("Reading capture times", len(catalog)) as bar:
        for row, cell in enumerate(cells):
            times.append(parse_time(cell) or exif_time(catalog, row))
            bar.update()
    return times


def exif_time(catalog: Catalog, row: int) -> datetime | None:
    # Most kinds of file have none, and damage is reported when the pixels are decoded.
    with (
        suppress(Exception),
        Image.open(catalog.path(row) or io.BytesIO(catalog.read(row)), formats=_WITH_EXIF) as image,
    ):
        if image.format != "PNG" or "exif" in image.info:  # Pillow would decode a PNG to look behind its pixels
            return parse_time(image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal].strip("\0 "))
    return None


def parse_time(text: str) -> datetime | None:
    found = _YEAR_FIRST.fullmatch(text)
    if not found:
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    if found[7]:
        hour = hour % 12 + 12 * ("p" in found[7].lower())
    with suppress(ValueError):
        return datetime(year, month, day, hour, minute, second)
    return None

"""The largest input that is accepted. Each limit is checked before the work that it bounds."""

from tailwise.core.errors import UserError

MAX_IMAGES = 10_000_000
MAX_CLASSES = 10_000
MAX_LABEL_LENGTH = 255
MAX_PIXELS = 250_000_000
MAX_SIDE = 1_000_000  # resizing needs memory for each row and column, however few the pixels
MAX_FILE_BYTES = 2**31
MAX_WORKBOOK_BYTES = 2**29  # unpacked; a full sheet of paths and labels takes about half of this


class UnreadableImage(UserError):
    """One image cannot be used. The message is the reason, fit for the `error` column."""


def limit_rows(count: int, source: object) -> None:
    if count > MAX_IMAGES:
        raise UserError(f"{source} has more than {MAX_IMAGES:,} rows or images, the limit. Split it, or use a sample.")


def limit_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
    if max(width, height) > MAX_SIDE:
        raise UnreadableImage(f"{width} x {height} pixels is over the limit of {MAX_SIDE:,} a side")

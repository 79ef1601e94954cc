"""Files to square RGB pixels: the one path that training, prediction and export share."""

import hashlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from tailwise.core.progress import progress
from tailwise.data.catalog import Catalog
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.data.formats import open_image
from tailwise.data.limits import UnreadableImage
from tailwise.data.pixels import to_eight_bits

UNREADABLE = 0  # the content key of a file that cannot be read
_THREADS = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_QUICK_ROW = 3e-4  # seconds; below it the time goes to Python, and threads would only fight over its lock
_HUGE_IMAGE = 30_000_000  # pixels; such images take turns, which bounds memory however many threads there are
_huge_turn = threading.Lock()


class Decoded(NamedTuple):
    rows: np.ndarray  # consecutive rows of the catalog
    pixels: np.ndarray  # uint8 [rows, size, size, 3]; zero where there is an error
    errors: list[str]  # "" where the image is fine
    keys: np.ndarray  # content keys of the bytes that were decoded, which may be newer than the catalog's


Decoder = Callable[[Catalog, int, int, Decoding], Iterator[Decoded]]  # as `decode_batches`


def decode_image(data: bytes, size: int, decoding: Decoding = EMPTY) -> np.ndarray:
    """The whole upright frame as uint8 [size, size, 3], or UnreadableImage with the reason."""
    with as_unreadable():
        opened = open_image(data, decoding)
        if isinstance(opened, Image.Image):
            least = max(256, size * 3 // 2)
            opened.draft(None, (least, least))  # a big JPEG decodes straight to 1/2, 1/4 or 1/8 of its size
        with _huge_turn if opened.width * opened.height > _HUGE_IMAGE else nullcontext():
            image = to_eight_bits(opened, decoding)
            del opened  # its full-size pixels must go within the turn
            if image.size != (size, size):
                image = image.resize((size, size), Image.Resampling.BICUBIC)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def as_unreadable() -> Iterator[None]:
    """Whatever goes wrong with one image becomes UnreadableImage."""
    try:
        yield
    except UnreadableImage:
        raise
    except MemoryError:
        raise UnreadableImage("too large for the memory that is free") from None
    except Exception as error:  # decoders raise nearly every type on damaged data
        raise UnreadableImage(f"cannot be decoded: {' '.join(str(error).split()) or type(error).__name__}") from None


def decode_batches(catalog: Catalog, size: int, batch_size: int, decoding: Decoding = EMPTY) -> Iterator[Decoded]:
    """Every row in order, damaged ones included. The next two batches decode while the caller works."""

    def decode(start: int) -> Decoded:
        rows = range(start, min(start + batch_size, len(catalog)))
        pixels = np.zeros((len(rows), size, size, 3), np.uint8)
        batch = Decoded(np.array(rows), pixels, [""] * len(rows), np.full(len(rows), UNREADABLE, np.uint64))

        def fill(row: int) -> None:
            if abandoned.is_set():
                return
            try:
                data = catalog.read(row)
                batch.keys[row - start] = _content_key(data)
                batch.pixels[row - start] = decode_image(data, size, decoding)
            except UnreadableImage as error:
                batch.errors[row - start] = str(error)

        _for_each(rows, fill, workers)
        return batch

    abandoned = threading.Event()
    pending: deque[Future[Decoded]] = deque()
    with ThreadPoolExecutor(_THREADS) as workers, ThreadPoolExecutor(1) as ahead:
        try:
            for start in range(0, len(catalog), batch_size):
                pending.append(ahead.submit(decode, start))
                if len(pending) > 2:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            abandoned.set()


def content_keys(catalog: Catalog) -> np.ndarray:
    """64 bits of the SHA-256 of each file, as uint64; UNREADABLE where there are no bytes. The catalog keeps them."""
    if catalog.keys is not None:
        return catalog.keys
    keys = np.full(len(catalog), UNREADABLE, np.uint64)

    def fill(row: int) -> None:
        with suppress(UnreadableImage):
            keys[row] = _content_key(catalog.read(row))

    with ThreadPoolExecutor(max(8, _THREADS)) as workers, progress("Reading files", len(catalog)) as bar:
        for start in range(0, len(catalog), 256):
            rows = range(start, min(start + 256, len(catalog)))
            _for_each(rows, fill, workers)
            bar.update(len(rows))
    catalog.keys = keys
    return keys


def first_copies(keys: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same content. An unreadable row is a copy of nothing."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == UNREADABLE, np.arange(len(keys)), first[inverse])


def _content_key(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8])


def _for_each(rows: range, work: Callable[[int], None], workers: ThreadPoolExecutor) -> None:
    """Rows go to threads once they prove slow, as big images and slow disks make them."""
    started = time.perf_counter()
    for done, row in enumerate(rows, 1):
        work(row)
        if time.perf_counter() - started > _QUICK_ROW * (done + 4):
            list(workers.map(work, rows[done:]))
            return

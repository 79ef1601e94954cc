"""Decoding a whole dataset once, for training from pixels."""

import io
import shutil
from typing import IO

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import cache_dir, scratch_file
from tailwise.core.progress import progress
from tailwise.data.dataset import Dataset
from tailwise.data.decode import Decoder, decode_batches

MEMORY_BYTES = 2**30  # a larger store is mapped from a file


def decode_dataset(
    dataset: Dataset, size: int, decode: Decoder = decode_batches
) -> tuple[Dataset, np.ndarray, np.ndarray | None]:
    """The dataset without its damaged images, the pixels of its labeled and then pool rows, and those of `val`."""
    images = dataset.images
    needed = len(images) * size * size * 3
    damaged: dict[int, str] = {}
    store = io.BytesIO() if needed <= MEMORY_BYTES else _large_file(needed)
    with progress("Decoding", len(images)) as bar:
        for batch in decode(images, size, 256, dataset.decoding):
            rows, pixels, errors = batch.rows, batch.pixels, batch.errors
            damaged.update((int(row), error) for row, error in zip(rows, errors, strict=True) if error)
            # Written, not mapped: on a full disk a write raises an error, where a mapping kills the process.
            store.write(pixels[[not error for error in errors]].tobytes())
            bar.update(len(rows))
    dataset = dataset.without(damaged)
    if isinstance(store, io.BytesIO):
        flat = np.frombuffer(store.getbuffer(), np.uint8)
    else:
        with store:
            store.flush()
            flat = np.memmap(store, np.uint8, "r+")
    pixels = flat.reshape(-1, size, size, 3)
    training = len(dataset.labeled) + len(dataset.pool)
    return dataset, pixels[:training], None if dataset.val is None else pixels[training:]


def _large_file(needed: int) -> IO[bytes]:
    folder = cache_dir()
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"The decoded images need {needed / 2**30:.1f} GiB, and {folder} has {free / 2**30:.1f} GiB free. "
            "Use a smaller --img-size, or set TAILWISE_CACHE to a folder on a larger disk."
        )
    return scratch_file()

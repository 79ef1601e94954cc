"""Keeping the pixels that one network was given, so that a second need not decode the files again."""

from collections.abc import Callable, Iterator

import numpy as np

from tailwise.data.catalog import Catalog
from tailwise.data.decode import Decoded, content_keys, decode_batches
from tailwise.data.decoding import Decoding

MOST_BYTES = 2**29


class PixelMemo:
    """`record` and `replay` are both `Decoder`s. The second gives what `convert` makes of images of `size` pixels."""

    def __init__(self, size: int, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self.size, self.convert = size, convert
        self.pixels: dict[int, np.ndarray] = {}  # by content key

    def record(self, catalog: Catalog, size: int, batch_size: int, decoding: Decoding) -> Iterator[Decoded]:
        for batch in decode_batches(catalog, size, batch_size, decoding):
            for key, image, error in zip(batch.keys.tolist(), self.convert(batch.pixels), batch.errors, strict=True):
                if not error and len(self.pixels) * image.nbytes < MOST_BYTES:
                    self.pixels[key] = image
            yield batch

    def replay(self, catalog: Catalog, size: int, batch_size: int, decoding: Decoding) -> Iterator[Decoded]:
        keys = content_keys(catalog).tolist()
        missing = catalog.take(np.flatnonzero([key not in self.pixels for key in keys]))
        fresh = (
            image
            for batch in decode_batches(missing, self.size, batch_size, decoding)
            for image in zip(self.convert(batch.pixels), batch.errors, batch.keys.tolist(), strict=True)
        )
        for start in range(0, len(keys), batch_size):
            some = keys[start : start + batch_size]
            images = ((self.pixels[key], "", key) if key in self.pixels else next(fresh) for key in some)
            pixels, errors, found = zip(*images, strict=True)
            yield Decoded(start + np.arange(len(some)), np.stack(pixels), list(errors), np.array(found, np.uint64))

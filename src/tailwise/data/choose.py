"""Choosing a job's Decoding from a sample of its images."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.decode import as_unreadable, content_keys
from tailwise.data.decoding import FIRST_THREE, Decoding
from tailwise.data.formats import HEADER_BYTES, may_be_raster, open_image
from tailwise.data.labels import some
from tailwise.data.limits import UnreadableImage
from tailwise.data.raster import EIGHT_BITS, Raster, TooManyChannels
from tailwise.data.scales import Extent, choose_scale, measure

HEADERS_READ = 2048  # finds a kind that is one file in 400, 99 times in 100
IMAGES_MEASURED = 64  # of each kind and number of channels
_LEAST_SHARE = 1 / 2  # of a usual full scale; data that fills less gets limits of its own


def choose_decoding(catalog: Catalog, channels: Sequence[int] | None = None) -> Decoding:
    """One scale for each kind of deep file among the training images. Their names and order do not matter."""
    decoding = Decoding(channels=tuple(channels or ()))
    extents: dict[str, list[Extent]] = defaultdict(list)
    with_opacity, with_unused_bands = 0, []
    for row, raster in _sample(catalog, decoding):
        try:
            with as_unreadable():
                samples = raster.samples(decoding)
        except TooManyChannels as error:
            raise UserError(f"Cannot use {catalog.where(row)}: {error}.") from None
        except UnreadableImage:  # it is reported when all images are decoded
            continue
        if samples.opacity is not None:
            with_opacity += 1
        elif raster.channels > 3 and not channels:
            with_unused_bands.append(catalog.where(row))
        if raster.kind != EIGHT_BITS:
            parts = raster.by_channel(samples) if raster.is_stack(samples) else [(raster.kind, samples.values)]
            for kind, values in parts:
                with suppress(UnreadableImage):
                    extents[kind].append(measure(values, raster.no_data))
    if with_unused_bands:
        log.warning(
            "Only red, green and blue are used of images with more bands, such as %s. To choose: `--channels 1,2,4`.",
            some(with_unused_bands, 3),
        )
    scales = tuple((kind, *choose_scale(found, _LEAST_SHARE)) for kind, found in sorted(extents.items()) if found)
    # Saying so keeps a band that happens to look like opacity in some image from being taken for it.
    return Decoding(scales, FIRST_THREE if len(with_unused_bands) > with_opacity else decoding.channels)


def _sample(catalog: Catalog, decoding: Decoding) -> Iterator[tuple[int, Raster]]:
    """The rasters with the lowest content keys, which a few more images hardly change."""
    rows = np.unique(content_keys(catalog), return_index=True)[1][:HEADERS_READ].tolist()
    with_bands = Decoding(channels=FIRST_THREE)  # with channels chosen, any file that has a fourth opens as a raster
    layouts, most_channels = {}, 3
    for row in sorted(rows):  # Parquet is quick only in its own order
        with suppress(UnreadableImage), as_unreadable():
            if may_be_raster(_header(catalog, row)):
                image = open_image(catalog.read(row), with_bands)
                if isinstance(image, Raster):
                    most_channels = max(most_channels, image.channels)
                    if image.kind != EIGHT_BITS or image.channels > 3:
                        layouts[row] = (image.kind, image.channels)
    if max(decoding.channels, default=0) > most_channels:
        raise UserError(f"--channels names channel {max(decoding.channels)}, and the images do not have that many.")
    taken = Counter[tuple[str, int]]()
    for row in filter(layouts.__contains__, rows):
        taken[layouts[row]] += 1
        if taken[layouts[row]] <= IMAGES_MEASURED:
            with suppress(UnreadableImage), as_unreadable():
                if isinstance(image := open_image(catalog.read(row), with_bands), Raster):
                    yield row, image


def _header(catalog: Catalog, row: int) -> bytes:
    if (path := catalog.path(row)) is None:
        return catalog.read(row)[:HEADER_BYTES]
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)

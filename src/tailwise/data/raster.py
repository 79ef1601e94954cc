"""An image that Pillow cannot hold as it is: deep values, or channels other than grey and RGB."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tailwise.data.decoding import FIRST_THREE, Decoding
from tailwise.data.limits import UnreadableImage
from tailwise.data.scales import WHITES

EIGHT_BITS = "uint8"  # the kind that needs no scale


class TooManyChannels(UnreadableImage):
    """Only the user can say which of them matter."""


class Samples(NamedTuple):
    values: np.ndarray  # [height, width, channels]
    numbers: tuple[int, ...]  # of those channels in the file, from 1
    opacity: np.ndarray | None


@dataclass(frozen=True)
class Raster:
    """What the header says. No pixel is decoded before `read`."""

    kind: str  # images of one kind share a scale
    width: int
    height: int
    channels: int
    read: Callable[[tuple[int, ...]], np.ndarray]  # the channels with these numbers, as [height, width, channels]
    is_colour: bool = False  # the first three channels are red, green and blue
    last_is_opacity: Literal["no", "maybe", "yes"] = "no"
    orientation: Callable[[], int] = lambda: 1  # as in EXIF; a PNG may keep it behind the pixels
    is_inverted: bool = False
    no_data: float | None = None

    def samples(self, decoding: Decoding) -> Samples:
        every = tuple(range(1, self.channels + 1))
        if self.last_is_opacity == "no" or (self.last_is_opacity == "maybe" and decoding.channels):
            numbers = channel_numbers(self.channels, decoding, self.is_colour)
            return Samples(self.read(numbers), numbers, None)
        values = self.read(every)
        has_opacity = self.last_is_opacity == "yes" or decoding.per_image or looks_like_opacity(values[..., -1])
        numbers = channel_numbers(self.channels - has_opacity, decoding, self.is_colour)
        return Samples(take_channels(values, numbers), numbers, values[..., -1] if has_opacity else None)

    def is_stack(self, samples: Samples) -> bool:
        """Whether the channels are separate measurements, as stains are, whose ranges may lie far apart."""
        return not self.is_colour and self.channels - (samples.opacity is not None) > 1

    def by_channel(self, samples: Samples) -> list[tuple[str, np.ndarray]]:
        """Each channel as a kind of its own."""
        planes = np.dsplit(samples.values, len(samples.numbers))
        return [(f"{self.kind} channel {number}", plane) for number, plane in zip(samples.numbers, planes, strict=True)]


def channel_numbers(count: int, decoding: Decoding, is_colour: bool) -> tuple[int, ...]:
    """Which of an image's `count` channels are used."""
    if count > 3 and not is_colour and not decoding.channels:
        raise TooManyChannels(
            f"it has {count} channels, and a model takes three. Say which at `fit`, as in `--channels 1,2,4`"
        )
    if decoding.channels in ((), FIRST_THREE):
        return FIRST_THREE[:count]
    if max(decoding.channels) > count:
        raise UnreadableImage(f"it has no channel {max(decoding.channels)}, only {count}")
    return decoding.channels


def take_channels(values: np.ndarray, numbers: tuple[int, ...]) -> np.ndarray:
    values = np.atleast_3d(values)
    if numbers == tuple(range(1, len(numbers) + 1)):  # needs no copy
        return values[..., : len(numbers)]
    return values[..., [number - 1 for number in numbers]]


def kind_of(dtype: np.dtype) -> str:
    return {"f": "float", "b": EIGHT_BITS}.get(dtype.kind, dtype.name)


def looks_like_opacity(values: np.ndarray) -> bool:
    """Writers tag any fourth band as opacity. A real one is fully clear or fully opaque in most places."""
    top = values.max()
    is_full = top == 0 or float(top) in WHITES
    return is_full and bool(2 * np.count_nonzero((values == 0) | (values == top)) >= values.size)

"""The choices that turn scientific images into 8-bit RGB. They are made once, and saved with the model."""

from dataclasses import dataclass
from typing import Any

from tailwise.core.errors import UserError

FIRST_THREE = (1, 2, 3)


@dataclass(frozen=True)
class Decoding:
    scales: tuple[tuple[str, float, float], ...] = ()  # (kind of file, black, white), sorted
    channels: tuple[int, ...] = ()  # counted from 1; none means those that the image has
    per_image: bool = False  # decoding version 1, for the models that were trained on its pixels

    def __post_init__(self) -> None:
        if len(self.channels) > 3 or not all(isinstance(number, int) and number > 0 for number in self.channels):
            raise UserError("--channels takes one to three channel numbers, counted from 1, as in `--channels 1,2,4`.")

    def to_json(self) -> dict[str, Any]:
        scales = {kind: [black, white] for kind, black, white in self.scales}
        return {"scales": scales, "channels": list(self.channels), "per_image": self.per_image}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Decoding":
        scales = sorted((kind, float(black), float(white)) for kind, (black, white) in saved["scales"].items())
        return cls(tuple(scales), tuple(saved["channels"]), saved["per_image"])

    def describe(self) -> str:
        """For people, and for those who prepare pixels for an exported model."""
        if self.per_image:
            return (
                "Values deeper than 8 bits are divided by the first of 1 (floats only), 255, 4095 and 65535 that holds "
                "the image's largest value. An image that then spans less than half of the grey scale is stretched to "
                "half, darker images staying darker. An image with values below 0 or above 65535 is stretched from its "
                "minimum to its maximum."
            )
        if self.scales:
            limits = "; ".join(f"{kind} from {black:,.10g} to {white:,.10g}" for kind, black, white in self.scales)
            scaling = f"Deep values run linearly from black to white, and are clipped beyond: {limits}."
        else:
            scaling = "8-bit values are used as they are, and a deeper image is scaled by its own values."
        if len(self.channels) == 1:
            return f"Channel {self.channels[0]} is grey. {scaling}"
        colours = zip(self.channels, ("red", "green", "blue"), strict=False)
        mapping = ", ".join(f"{number} is {colour}" for number, colour in colours)
        return f"Channel {mapping}. {scaling}" if mapping else scaling


EMPTY = Decoding()
PER_IMAGE = Decoding(per_image=True)

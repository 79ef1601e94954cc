"""Small pictures that travel inside the report."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from tailwise.data.catalog import Catalog
from tailwise.data.decode import decode_batches
from tailwise.data.decoding import EMPTY, Decoding

SIZE = 96


def encode(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize((SIZE, SIZE), Image.Resampling.BICUBIC).save(buffer, "JPEG", quality=85)
    return base64.b64encode(buffer.getvalue()).decode()


def thumbnails(
    catalog: Catalog, rows: Any, captions: list[str] | None = None, decoding: Decoding = EMPTY
) -> list[dict[str, str]]:
    """`jpeg` is empty for an image that can no longer be read."""
    shown = catalog.take(rows)
    return [
        {
            "name": shown.names[row],
            "jpeg": "" if error else encode(pixels),
            "caption": captions[row] if captions else "",
        }
        for batch in decode_batches(shown, SIZE, 64, decoding)
        for row, pixels, error in zip(batch.rows, batch.pixels, batch.errors, strict=True)
    ]

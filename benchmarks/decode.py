"""Processor time to decode one image, beside Pillow's usual open, turn, convert and resize.

python benchmarks/decode.py [DATA]
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tailwise.data.decode import decode_image
from tailwise.data.listing import list_images


def usual(data, size):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC))


def photo(path):
    """Enlarged to 12 megapixels, with enough grain to weigh the 3 MB of a camera's file."""
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16)
    buffer = io.BytesIO()
    pixels = np.asarray(Image.open(path).resize((4000, 3000))) + grain
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def milliseconds(decode, files, size):
    started = time.process_time()
    for data in files:
        decode(data, size)
    return 1000 * (time.process_time() - started) / len(files)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    tiny = list_images(folder / "cifar100-test.parquet")
    cases = {
        "12-megapixel JPEG to 224": ([photo(folder / "formats/exif/Landscape_1.jpg")] * 3, 224),
        "32 x 32 JPEG": ([tiny.read(row) for row in range(2000)], 32),
    }
    for name, (files, size) in cases.items():
        ours, theirs = (min(milliseconds(way, files, size) for _ in range(3)) for way in (decode_image, usual))
        gap = np.abs(decode_image(files[0], size).astype(int) - usual(files[0], size)).mean()
        print(f"{name}: {ours:.3f} ms, usual {theirs:.3f} ms; mean difference {gap:.2f} of 255")

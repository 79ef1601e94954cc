"""Small image files for tests."""

import io

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200), "yellow": (200, 200, 40)}


def noisy(seed, colour=(128, 128, 128), shape=(16, 16)):
    return (np.random.default_rng(seed).integers(-30, 30, (*shape, 3)) + colour).astype(np.uint8)


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(buffer, kind, **options)
    return buffer.getvalue()


def put(path, content):
    """Write bytes, or for a number the picture that it seeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else encoded(noisy(content)))
    return path


def colour_folders(root, counts, seed=0):
    """One folder per colour, of distinct pictures that any classifier can tell apart."""
    for number, (name, count) in enumerate(counts.items()):
        for index in range(count):
            put(root / name / f"{index:03}.png", encoded(noisy([seed, number, index], COLOURS[name])))
    return root

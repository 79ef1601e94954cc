"""Small image files for tests."""

import io

import numpy as np
from PIL import Image, ImageDraw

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


def arrows(counts, seed):
    """Pixels and classes of arrows of any size, place and colour on noise. `counts` is by degrees from the right."""
    random, images = np.random.default_rng(seed), []
    outline = np.array([-1 - 0.2j, 0.2 - 0.2j, 0.2 - 0.6j, 1, 0.2 + 0.6j, 0.2 + 0.2j, -1 + 0.2j])
    for degrees in np.repeat(list(counts), list(counts.values())):
        image = Image.fromarray((random.integers(0, 120, 3) + random.integers(0, 50, (64, 64, 3))).astype(np.uint8))
        turn = random.uniform(14, 24) * np.exp(1j * np.radians(random.normal(degrees, 10)))
        corners = outline * turn + complex(*random.uniform(24, 40, 2))
        ImageDraw.Draw(image).polygon([(z.real, z.imag) for z in corners], tuple(random.integers(140, 256, 3)))
        images.append(np.array(image.resize((32, 32))))
    return np.array(images), np.repeat(np.arange(len(counts)), list(counts.values()))

"""The weak and strong views one image at a time, in Pillow: the baseline's augmentation, and the tests' oracle."""

import random

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def _affine(image, *coefficients):
    return image.transform(image.size, Image.Transform.AFFINE, coefficients)


def _enhancer(kind):
    return lambda image, level: kind(image).enhance(0.05 + 0.09 * abs(level))


# Each takes an image and a level from -9 to 9; only the geometric ones use its sign.
OPERATIONS = {
    "identity": lambda image, level: image,
    "autocontrast": lambda image, level: ImageOps.autocontrast(image),
    "equalize": lambda image, level: ImageOps.equalize(image),
    "posterize": lambda image, level: ImageOps.posterize(image, 4 + int(0.4 * abs(level))),
    "solarize": lambda image, level: ImageOps.solarize(image, 256 - int(25.6 * abs(level))),
    "brightness": _enhancer(ImageEnhance.Brightness),
    "colour": _enhancer(ImageEnhance.Color),
    "contrast": _enhancer(ImageEnhance.Contrast),
    "sharpness": _enhancer(ImageEnhance.Sharpness),
    "rotate": lambda image, level: image.rotate(3 * level),
    "shear_x": lambda image, level: _affine(image, 1, 0.03 * level, 0, 0, 1, 0),
    "shear_y": lambda image, level: _affine(image, 1, 0, 0, 0.03 * level, 1, 0),
    "translate_x": lambda image, level: _affine(image, 1, 0, int(0.03 * level * image.width), 0, 1, 0),
    "translate_y": lambda image, level: _affine(image, 1, 0, 0, 0, 1, int(0.03 * level * image.height)),
}


def flip_and_crop(image, flip, left, top):
    side, pad = image.width, image.width // 8
    padded = np.pad(np.asarray(ImageOps.mirror(image) if flip else image), ((pad, pad), (pad, pad), (0, 0)), "reflect")
    return Image.fromarray(padded).crop((left, top, left + side, top + side))


def cutout(image, x, y):
    side = image.width
    left, top = (int(max(0, centre * side - side / 4)) for centre in (x, y))
    image = image.copy()
    image.paste((127, 127, 127), (left, top, min(side, left + side // 2), min(side, top + side // 2)))
    return image


def weak(image):
    reach = 2 * (image.width // 8)
    return flip_and_crop(image, random.random() < 0.5, random.randint(0, reach), random.randint(0, reach))


def strong(image):
    image = weak(image)
    for operation in random.choices(list(OPERATIONS.values()), k=2):
        if random.random() < 0.5:
            image = operation(image, random.randint(1, 9) * random.choice((-1, 1)))
    return cutout(image, random.random(), random.random())

"""A small long-tailed task that any working learner solves in a few steps."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from tailwise.encoders.image import scratch_encoder
from tailwise.methods.composite import configure
from tailwise.sources.pixels import PixelSource
from tailwise.stats.splits import Labels
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Setup

CLASSES = ["heron", "fox", "007"]
SMALL_BATCHES = {"train.labeled_batch": 8, "train.pool_batch": 8}
QUICK_FIT = {"recipe": "paper", "model": "wrn-10-1", "img_size": 8, "steps": 40, "set": SMALL_BATCHES, "device": "cpu"}


def colours(counts, seed):
    """Noisy images whose class is their brightest channel."""
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).integers(120, size=(len(labels), 8, 8, 3))
    return (noise + 120 * np.eye(3)[labels][:, None, None]).astype(np.uint8), labels


def toy_setup(method="acr", device="cpu", engine=None, **recipe):
    (labeled, labels), (pool, _) = colours([20, 8, 3], 0), colours([10, 30, 60], 1)
    store = np.concatenate([labeled, pool])
    return Setup(
        source=PixelSource(store, torch.device(device)),
        labels=Labels.of(labels),
        make_encoder=lambda: scratch_encoder("wrn-10-1", store),
        parts=configure(method),
        recipe=replace(Recipe(steps=40, labeled_batch=8, pool_batch=8), **recipe),
        engine=engine or EngineConfig(compile="off"),
    )


def write_folders(root):
    for seed, (part, counts) in enumerate({"labeled": [20, 8, 3], "pool": [10, 30, 60], "test": [5, 5, 5]}.items()):
        for number, (image, label) in enumerate(zip(*colours(counts, seed), strict=True)):
            folder = root / part / ("" if part == "pool" else CLASSES[label])
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number:03}.png")
    return root

"""Whether training may mirror, turn and relight a data set's images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from tailwise.augment.camera import relight
from tailwise.core.progress import log
from tailwise.data.dataset import Dataset
from tailwise.data.decode import decode_batches
from tailwise.learners.reading import labels_of
from tailwise.stats.bursts import find_bursts
from tailwise.stats.splits import Labels
from tailwise.stats.strata import stratified_sample
from tailwise.stats.symmetry import SIDE, has_no_up, is_handed, mirrored, rests_on_light, swapped_pair

INVARIANCES = ("flip", "turn", "colour")  # switches of `AugmentConfig`
LABELS_PER_CLASS, MOST_LABELS = 30, 1200  # that are decoded for it; more would only cost time


def find_invariances(dataset: Dataset, names: Sequence[str]) -> dict[str, bool]:
    """For each of `names`, whether that change keeps the classes."""
    if not names:
        return {}
    pixels, labels = _sample(dataset)
    found = {}
    if "flip" in names:
        found["flip"] = not (is_handed(pixels, labels) or swapped_pair(pixels, labels.classes, mirrored))
        if not found["flip"]:
            log.info("Some classes are unlike their mirror images, so training flips none.")
    if "turn" in names:
        found["turn"] = has_no_up(pixels, labels)
        if found["turn"]:
            log.info("The images seem to have no up, so training turns them.")
    if "colour" in names:
        found["colour"] = not rests_on_light(pixels, _relit(pixels), labels)
        if not found["colour"]:
            log.info("The classes differ mainly in colour or brightness, so training keeps those as they are.")
    return found


def _sample(dataset: Dataset) -> tuple[np.ndarray, Labels]:
    rows = stratified_sample(dataset.labels, min(LABELS_PER_CLASS * len(dataset.classes), MOST_LABELS))
    (batch,) = decode_batches(dataset.labeled.take(rows), SIDE, len(rows), dataset.decoding)
    whole = np.array([not error for error in batch.errors])
    pixels, labels = batch.pixels[whole], labels_of(dataset).take(rows[whole])
    return pixels, replace(labels, groups=find_bursts(pixels, labels, pixels[:0]).groups)


def _relit(pixels: np.ndarray) -> np.ndarray:
    changes = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (len(pixels), 6)).astype(np.float32))
    return relight(torch.from_numpy(pixels).permute(0, 3, 1, 2).float(), changes).permute(0, 2, 3, 1).numpy()

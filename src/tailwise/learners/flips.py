"""Whether training may mirror a data set's images."""

import numpy as np

from tailwise.core.progress import log
from tailwise.data.dataset import Dataset
from tailwise.data.decode import decode_batches
from tailwise.stats.mirror import SIDE, mirror_pair
from tailwise.stats.strata import stratified_sample

LABELS_PER_CLASS, MOST_LABELS = 30, 2000  # that are decoded for it; more would only cost time


def flips_keep_classes(dataset: Dataset) -> bool:
    rows = stratified_sample(dataset.labels, min(LABELS_PER_CLASS * len(dataset.classes), MOST_LABELS))
    (batch,) = decode_batches(dataset.labeled.take(rows), SIDE, len(rows), dataset.decoding)
    whole = np.array([not error for error in batch.errors])
    if pair := mirror_pair(batch.pixels[whole], dataset.labels[rows][whole]):
        names = (dataset.classes[index] for index in pair)
        log.info("%r and %r look like each other's mirror image, so no image is flipped.", *names)
    return pair is None

"""How the time to count grows with the classes, beside that of the logits alone, on synthetic embeddings.

python benchmarks/count_scale.py
"""

import time

import numpy as np

from tailwise.stats.held_out import HeldOut
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.prevalence import ImageSummaries, SetCounter
from tailwise.stats.splits import Labels

IMAGES, LABELS_PER_CLASS, WIDTH = 20_000, 5, 384


def measure(classes: int) -> str:
    random = np.random.default_rng(0)
    means = 0.25 * random.standard_normal((classes, WIDTH), np.float32)
    labels = Labels.of(np.arange(classes).repeat(LABELS_PER_CLASS))
    labeled, pool = (
        means[truth] + random.standard_normal((len(truth), WIDTH), np.float32)
        for truth in (labels.classes, random.integers(classes, size=IMAGES))
    )
    held_out = HeldOut(labeled @ means.T, labels, np.arange(len(labels)), "cross-validation")
    detector = OutlierDetector.fit(labeled, labels)
    start = time.process_time()
    logits = pool @ means.T
    floor = time.process_time() - start
    SetCounter(held_out, labels, labeled, detector)(ImageSummaries.of(pool, logits, detector.scores(pool)))
    return f"{classes:,} classes: {time.process_time() - start:.2f} s of CPU, of which the logits take {floor:.2f}"


if __name__ == "__main__":
    measure(30)  # pays for the imports
    print(measure(300), measure(3000), sep="\n")

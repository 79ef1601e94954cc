"""Time and peak memory of the default learner on synthetic embeddings of 768 features.

    python benchmarks/learner_scale.py [--case large|refit] [--rows N] [--classes N] [--labels N]

`large` is a cross-validated fit with a million pool rows and 1,000 classes. `refit` is what follows a new label: 2,000
labels, 50 classes and 40,000 pool rows, with no cross-validation, and timed after a first call.
"""

import argparse
import resource
import time
from functools import partial

import numpy as np

from tailwise.learners.base import Data
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.selection import fit_and_select
from tailwise.stats.splits import Labels

WIDTH = 768
CASES = {"large": {"rows": 1_000_000, "classes": 1000}, "refit": {"rows": 40_000, "classes": 50, "labels": 2000}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--case", choices=CASES, default="large")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--classes", type=int)
    parser.add_argument("--labels", type=int, help="by default from 50 a class down to 1")
    parser.set_defaults(**CASES[parser.parse_args().case])
    args = parser.parse_args()
    random = np.random.default_rng(0)
    spectrum = np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.5
    means = 0.45 * random.standard_normal((args.classes, WIDTH), np.float32) * (np.arange(WIDTH) < 200)

    def draw(labels: np.ndarray) -> np.ndarray:
        features = np.empty((len(labels), WIDTH), np.float16)
        for rows in np.array_split(np.arange(len(labels)), len(labels) // 10_000 + 1):
            features[rows] = (means[labels[rows]] + random.standard_normal((len(rows), WIDTH), np.float32)) * spectrum
        return features

    counts = np.geomspace(50, 1, args.classes)
    if args.labels:
        counts = np.diff(np.r_[0, counts.cumsum() * args.labels / counts.sum()].round())
    counts = counts.round().astype(int).clip(1)
    labels, truth = (np.repeat(np.arange(args.classes), repeats) for repeats in (counts, 5))
    pool_labels = random.choice(args.classes, args.rows, p=counts[::-1] / counts.sum())
    data, test = Data(draw(np.r_[labels, pool_labels]), Labels.of(labels)), draw(truth)
    fit = partial(fit_and_select, [FrozenLearner()], data, cross_validate=args.case == "large")
    if args.case == "refit":
        fit()
    start, processor = time.perf_counter(), time.process_time()
    learned = fit()
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    alone, kept = (np.mean(each.head.logits(test).argmax(1) == truth) for each in (learned.candidates[0], learned.best))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux reports KiB
    size = data.pool.nbytes / 2**30
    print(f"{len(labels):,} labels, {args.rows:,} pool rows ({size:.1f} GiB), {args.classes:,} classes")
    print(f"{seconds:.2f} s ({processor:.2f} s of CPU), peak {peak:.1f} GiB; {alone:.1%} from labels, {kept:.1%} kept")


if __name__ == "__main__":
    main()

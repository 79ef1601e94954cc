"""Time and peak memory of the default learner on synthetic embeddings: a million pool rows and 1,000 classes.

python benchmarks/learner_scale.py [--rows N] [--classes N]
"""

import argparse
import resource
import time

import numpy as np

from tailwise.probe.learner import learn

WIDTH = 768


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=1000)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    spectrum = np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.5
    means = 0.45 * random.standard_normal((args.classes, WIDTH), np.float32) * (np.arange(WIDTH) < 200)

    def draw(labels: np.ndarray) -> np.ndarray:
        features = np.empty((len(labels), WIDTH), np.float16)
        for rows in np.array_split(np.arange(len(labels)), len(labels) // 10_000 + 1):
            features[rows] = (means[labels[rows]] + random.standard_normal((len(rows), WIDTH), np.float32)) * spectrum
        return features

    counts = np.geomspace(50, 1, args.classes).round().astype(int)
    labels, truth = (np.repeat(np.arange(args.classes), repeats) for repeats in (counts, 5))
    labeled, test = draw(labels), draw(truth)
    pool = draw(random.choice(args.classes, args.rows, p=counts[::-1] / counts.sum()))
    start, processor = time.perf_counter(), time.process_time()
    learned = learn(labeled, labels, pool)
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    alone, kept = (np.mean(head.logits(test).argmax(1) == truth) for head in (learned.baseline, learned))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux reports KiB
    print(f"{len(labels):,} labels, {args.rows:,} pool rows ({pool.nbytes / 2**30:.1f} GiB), {args.classes:,} classes")
    print(
        f"{seconds:.0f} s ({processor:.0f} s of CPU), peak {peak:.1f} GiB; {alone:.1%} on labels alone, {kept:.1%} kept"
    )


if __name__ == "__main__":
    main()

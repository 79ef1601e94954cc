"""Balanced accuracy gained by three rounds of 200 labels: `suggest`, least confidence, and random picks.

python benchmarks/labeling.py 'embeddings/{}-168.npy' --seeds 10 11 12
"""

import argparse
from pathlib import Path

import numpy as np
from default_learner import Calibrated
from embedded_tasks import load_task

from tailwise.stats.accuracy import measure_accuracy
from tailwise.stats.active_sampling import choose_rows
from tailwise.stats.splits import Labels

ROUNDS, PICKS = 3, 200


def suggest(model, pool, seed):
    options = {"rows": np.arange(len(pool)), "prior": model.count(pool).prior(), "n": PICKS}
    logits, scores, near_copy = model.logits(pool), model.detector.scores(pool), model.detector.near_copy
    return choose_rows(model.features, model.labels, pool, logits, scores, copy_distance=near_copy, **options)


def least_confidence(model, pool, seed):
    logits = model.logits(pool)
    return np.argsort(-np.exp(logits - logits.max(1, keepdims=True)).sum(1))[:PICKS]


def random(model, pool, seed):
    return np.random.default_rng(seed).choice(len(pool), PICKS, replace=False)


def play(task, first, strategy, seed):
    """The gain in test accuracy; then, after the last round, the count's error and the reported minus true accuracy."""
    model, pool, truth = first, task.pool, task.pool_labels
    for round_ in range(ROUNDS):
        rows = strategy(model, pool, [seed, round_])
        features, labels = np.r_[model.features, pool[rows]], Labels.of(truth[rows], active=np.ones(len(rows)))
        pool, truth = np.delete(pool, rows, 0), np.delete(truth, rows)
        model = Calibrated(features, model.labels + labels, pool)
    before, after = (task.score(one.logits(task.test).argmax(1)) for one in (first, model))
    shares = model.count(pool).prevalence.share[:-1]
    error = np.abs(shares - np.bincount(truth, minlength=len(shares)) / len(truth))
    return after - before, error.sum() / 2, 100 * measure_accuracy(model.errors, model.labels).balanced - after


def main():
    strategies = {strategy.__name__: strategy for strategy in (suggest, least_confidence, random)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", help="the .npy file of a set's embeddings, with {} for the set")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", nargs="+", default=["cifar100", "plankton"])
    parser.add_argument("--pool", default="consistent")
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--strategies", nargs="+", default=list(strategies), choices=list(strategies))
    options = parser.parse_args()
    for name in options.sets:
        results = {strategy: [] for strategy in options.strategies}
        for seed in options.seeds:
            task = load_task(options.data, options.embeddings, name, options.pool, seed)
            first = Calibrated(task.labeled, Labels.of(task.labels), task.pool)
            print(f"{name} seed {seed} starts at {task.score(first.logits(task.test).argmax(1)):.1f}", flush=True)
            for strategy, found in results.items():
                found.append(play(task, first, strategies[strategy], seed))
        for strategy, found in results.items():
            gain, error, gap = np.mean(found, axis=0)
            each = ", ".join(f"{one[0]:.1f}" for one in found)
            print(f"{name} {strategy}: {gain:+.2f} ({each}); count error {error:.3f}; reported {gap:+.1f}", flush=True)


if __name__ == "__main__":
    main()

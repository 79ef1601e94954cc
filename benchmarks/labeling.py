"""Balanced accuracy gained by three rounds of 200 labels: `suggest`, least confidence, and random picks.

python benchmarks/labeling.py 'embeddings/{}-168.npy' --seeds 10 11 12
"""

import argparse
from pathlib import Path

import numpy as np
from embedded_tasks import load_task

from tailwise.analysis.accuracy import measure_accuracy
from tailwise.analysis.advisor import Advisor
from tailwise.analysis.counting import estimate_mix
from tailwise.analysis.evidence import Evidence, Examples
from tailwise.analysis.suggestions import choose
from tailwise.probe.learner import learn

ROUNDS, PICKS = 3, 200


def evidence_of(features, labels, logits, chosen=None, groups=None):
    size = len(labels)
    chosen = np.zeros(size, bool) if chosen is None else chosen
    groups = np.full(size, -1) if groups is None else groups
    examples = Examples(features.astype(np.float32), logits, labels, groups, chosen, np.arange(size))
    return Evidence([str(index) for index in range(logits.shape[1])], examples)


def suggest(evidence, pool, logits, seed):
    advisor, mix = Advisor(evidence), estimate_mix(evidence, logits).share + 0.5 / len(pool)
    flagged = advisor.familiarity.flags(pool)
    return [pick.row for pick in choose(advisor, pool, logits, flagged, np.arange(len(pool)), mix, PICKS)]


def least_confidence(evidence, pool, logits, seed):
    return np.argsort(-np.exp(logits - logits.max(1, keepdims=True)).sum(1))[:PICKS]


def random(evidence, pool, logits, seed):
    return np.random.default_rng(seed).choice(len(pool), PICKS, replace=False)


def play(task, first, strategy, seed):
    """The gain in test accuracy; then, after the last round, the count's error and the reported minus true accuracy."""
    features, labels, pool, truth, head = task.labeled, task.labels, task.pool, task.pool_labels, first
    for round_ in range(ROUNDS + 1):
        chosen = np.arange(len(labels)) >= len(task.labels)
        if round_:
            head = learn(features, labels, pool, chosen=chosen)
        evidence, logits = evidence_of(features, labels, head.out_of_fold, chosen), head.logits(pool)
        if round_ < ROUNDS:
            rows = strategy(evidence, pool, logits, [seed, round_])
            features, labels = np.r_[features, pool[rows]], np.r_[labels, truth[rows]]
            pool, truth = np.delete(pool, rows, 0), np.delete(truth, rows)
    before, after = (task.score(one.logits(task.test).argmax(1)) for one in (first, head))
    error = np.abs(estimate_mix(evidence, logits).share - np.bincount(truth, minlength=logits.shape[1]) / len(truth))
    return after - before, error.sum() / 2, 100 * measure_accuracy(evidence.labeled).balanced - after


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
            first = learn(task.labeled, task.labels, task.pool)
            print(f"{name} seed {seed} starts at {task.score(first.logits(task.test).argmax(1)):.1f}", flush=True)
            for strategy, found in results.items():
                found.append(play(task, first, strategies[strategy], seed))
        for strategy, found in results.items():
            gain, error, gap = np.mean(found, axis=0)
            each = ", ".join(f"{one[0]:.1f}" for one in found)
            print(f"{name} {strategy}: {gain:+.2f} ({each}); count error {error:.3f}; reported {gap:+.1f}", flush=True)


if __name__ == "__main__":
    main()

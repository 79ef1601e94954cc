"""How many unfamiliar images and wrong labels are found, and at what rate of false alarms.

python benchmarks/oddities.py 'embeddings/{}-168.npy' --seeds 10 11 12
"""

import argparse
from pathlib import Path

import numpy as np
import pandas
from default_learner import Calibrated
from embedded_tasks import load_task
from sklearn.metrics import roc_auc_score

from tailwise.stats.accuracy import suspect_labels
from tailwise.stats.splits import Labels


def unfamiliar(task, random):
    """A fifth of the classes lose their labels but stay in the pool. A third of the pool comes from another set."""
    classes = task.labels.max() + 1
    kept = np.sort(random.permutation(classes)[: round(0.8 * classes)])
    taught = np.isin(task.labels, kept)
    features, labels = task.labeled[taught], np.searchsorted(kept, task.labels[taught])
    groups = None if task.groups is None else task.groups[taught]
    model = Calibrated(features, Labels.of(labels, groups))
    scores = model.detector.scores(task.pool)
    flagged, known, foreign = scores > 1, np.isin(task.pool_labels, kept), task.pool_labels < 0
    row = {"false alarms": flagged[known].mean(), "held-out found": flagged[~known & ~foreign].mean()}
    row |= {
        "held-out AUROC": roc_auc_score(~known[~foreign], scores[~foreign]),
        "foreign found": flagged[foreign].mean(),
    }
    return row


def wrong_labels(task, random):
    """One label in twenty is swapped with another's."""
    labels, swapped = task.labels.copy(), random.permutation(len(task.labels))[: len(task.labels) // 20]
    labels[swapped] = np.roll(labels[swapped], 1)
    model = Calibrated(task.labeled, Labels.of(labels, task.groups))
    wrong, suspects = labels != task.labels, suspect_labels(model.errors).rows
    return {"swaps found": wrong[suspects].sum() / wrong.sum(), "suspects swapped": wrong[suspects].mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", help="the .npy file of a set's embeddings, with {} for the set")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    options = parser.parse_args()
    rows = {}
    for name in ("cifar10", "cifar100", "plankton", "clothing"):
        for seed in options.seeds:
            task, random = (
                load_task(options.data, options.embeddings, name, "foreign", seed),
                np.random.default_rng(seed),
            )
            rows[name, seed] = unfamiliar(task, random) | wrong_labels(task, random)
    print(pandas.DataFrame(rows).T.groupby(level=0, sort=False).mean().T.round(3).to_string())


if __name__ == "__main__":
    main()

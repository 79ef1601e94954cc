"""How many unfamiliar images and wrong labels are found, and at what rate of false alarms.

python benchmarks/oddities.py 'embeddings/{}-168.npy' --seeds 10 11 12
"""

import argparse
from pathlib import Path

import numpy as np
import pandas
from counting import census_of, judge
from embedded_tasks import load_task
from labeling import evidence_of
from sklearn.metrics import roc_auc_score

from tailwise.analysis.accuracy import suspect_labels
from tailwise.analysis.advisor import Advisor
from tailwise.analysis.calibration import calibrated
from tailwise.probe.learner import learn


def unfamiliar(task, random):
    """A fifth of the classes lose their labels but stay in the pool. A third of the pool comes from another set."""
    classes = task.labels.max() + 1
    kept = np.sort(random.permutation(classes)[: round(0.8 * classes)])
    taught = np.isin(task.labels, kept)
    features, labels = task.labeled[taught], np.searchsorted(kept, task.labels[taught])
    groups = None if task.groups is None else task.groups[taught]
    head = learn(features, labels, groups=groups)
    advisor = Advisor(evidence_of(features, labels, head.out_of_fold, groups=groups))
    distances = advisor.familiarity.distances(task.pool)
    flagged, known, foreign = (
        distances > advisor.familiarity.limit,
        np.isin(task.pool_labels, kept),
        task.pool_labels < 0,
    )
    row = {"false alarms": flagged[known].mean(), "held-out found": flagged[~known & ~foreign].mean()}
    row |= {
        "held-out AUROC": roc_auc_score(~known[~foreign], distances[~foreign]),
        "foreign found": flagged[foreign].mean(),
    }
    for name, rows in {"clean": known, "held-out": ~foreign, "foreign": known | foreign}.items():
        shares = census_of(advisor, head.logits(task.pool[rows]), flagged[rows]).whole.shares
        row[f"count error, {name}"], row[f"covered, {name}"] = judge(
            shares, np.searchsorted(kept, task.pool_labels[known])
        )
    return row


def wrong_labels(task, random):
    """One label in twenty is swapped with another's."""
    labels, swapped = task.labels.copy(), random.permutation(len(task.labels))[: len(task.labels) // 20]
    labels[swapped] = np.roll(labels[swapped], 1)
    head = learn(task.labeled, labels, groups=task.groups)
    advisor = Advisor(evidence_of(task.labeled, labels, head.out_of_fold))
    wrong, suspects = labels != task.labels, suspect_labels(labels, calibrated(head.out_of_fold, advisor.temperature))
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

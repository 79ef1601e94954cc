"""`count` beside the raw tally and QuaPy (pip install quapy), with calibration and the honesty of the stated accuracy.

python benchmarks/counting.py 'embeddings/{}-168.npy' --seeds 10 11 12
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
from embedded_tasks import load_task
from labeling import evidence_of
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from tailwise.analysis.accuracy import measure_accuracy
from tailwise.analysis.advisor import Advisor
from tailwise.analysis.calibration import calibrated
from tailwise.analysis.census import CensusTaker
from tailwise.probe.learner import learn

SHAPES = ["consistent", "shuffled", "uniform", "reversed"]
TASKS = [f"{name}/{shape}" for name in ("cifar10", "cifar100") for shape in SHAPES]
TASKS += [f"{name}/{shape}" for name in ("plankton", "clothing") for shape in SHAPES[:2]]


def load(options, name, shape, seed):
    """Besides `load_task`'s shapes, `random` draws the labels from the pool at random, at least one a class."""
    task = load_task(options.data, options.embeddings, name, "consistent" if shape == "random" else shape, seed)
    if shape != "random":
        return task
    drawn = np.arange(len(task.pool)) < len(task.labels)
    drawn[np.unique(task.pool_labels, return_index=True)[1]] = True
    return replace(task.with_pool(~drawn), labeled=task.pool[drawn], labels=task.pool_labels[drawn], groups=None)


def quapy_estimates(task):
    """One logistic regression serves all three, on centred embeddings of length 10, with QuaPy's default 5 folds."""
    from quapy.method.aggregative import EMQ, PACC, KDEyML

    labeled, pool = (part - task.labeled.mean(0, dtype=np.float32) for part in (task.labeled, task.pool))
    labeled, pool = (10 * part / np.linalg.norm(part, axis=1, keepdims=True) for part in (labeled, pool))
    model = LogisticRegression(max_iter=300).fit(labeled, task.labels)
    held_out = cross_val_predict(model, labeled, task.labels, cv=5, method="predict_proba").astype(float)
    estimates = {}
    for name, method in {"EMQ": EMQ, "PACC": PACC, "KDEy": KDEyML}.items():
        quantifier = method(model, fit_classifier=False, val_split=None if method is EMQ else (labeled, task.labels))
        quantifier.train_prevalence = mix_of(task.labels, held_out.shape[1])  # as `fit` would set it, for EMQ
        quantifier.aggregation_fit(held_out, task.labels)
        posteriors = model.predict_proba(pool).astype(float)
        slow = method is KDEyML and held_out.shape[1] > 30
        estimates[name] = kdey_by_em(quantifier, posteriors) if slow else quantifier.aggregate(posteriors)
    return estimates


def kdey_by_em(quantifier, posteriors):
    """QuaPy's densities and its concave likelihood. Its own solver takes many minutes at 100 classes."""
    logs = [quantifier.pdf(kde, posteriors, "gaussian", log_densities=True) for kde in quantifier.mix_densities]
    densities, mix = softmax(logs, axis=0) + 1e-30, np.full(len(logs), 1 / len(logs))
    for _ in range(300):
        mix *= densities @ (1 / (mix @ densities)) / len(posteriors)
    return mix


def census_of(advisor, logits, unfamiliar):
    return CensusTaker(advisor, logits, unfamiliar, np.full(len(logits), -1), np.arange(len(logits)))


def mix_of(labels, classes):
    return np.bincount(labels, minlength=classes) / len(labels)


def judge(shares, labels):
    truth = mix_of(labels, len(shares.share))
    return np.abs(shares.share - truth).sum() / 2, np.mean((shares.low <= truth + 1e-9) & (truth <= shares.high + 1e-9))


def calibration_error(probabilities, labels, weights, bins=15):
    """Expected calibration error: the mean gap between confidence and accuracy over equal-width confidence bins."""
    confidence = probabilities.max(axis=1)
    gaps = weights * ((probabilities.argmax(axis=1) == labels) - confidence)
    return float(np.abs(np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), gaps)).sum() / weights.sum())


def measure(task, with_quapy):
    head = learn(task.labeled, task.labels, task.pool, task.groups)
    evidence = evidence_of(task.labeled, task.labels, head.out_of_fold, groups=task.groups)
    advisor, logits, test = Advisor(evidence), head.logits(task.pool), head.logits(task.test)
    classes, unfamiliar = logits.shape[1], advisor.familiarity.flags(task.pool)
    taker = census_of(advisor, logits, unfamiliar)
    estimates = {"tally": mix_of(logits.argmax(1), classes)} | (quapy_estimates(task) if with_quapy else {})
    row = {name: np.abs(mix - mix_of(task.pool_labels, classes)).sum() / 2 for name, mix in estimates.items()}
    row["count"], row["covered"] = judge(taker.whole.shares, task.pool_labels)
    row["width"] = np.mean((taker.whole.shares.high - taker.whole.shares.low) * classes)
    row["flagged"], row["apart"] = unfamiliar.mean(), taker.whole.apart / len(logits)

    # A site: 200 images, with each class made a random factor more or less common.
    random = np.random.default_rng(0)
    odds = np.exp(random.normal(0, 1.5, classes))[task.pool_labels]
    site = random.choice(len(odds), 200, replace=False, p=odds / odds.sum())
    row["site tally"] = (
        np.abs(mix_of(logits[site].argmax(1), classes) - mix_of(task.pool_labels[site], classes)).sum() / 2
    )
    row["site count"], row["site covered"] = judge(taker.part(site).shares, task.pool_labels[site])

    # The same logits, as a network that memorised its labels would have to treat them.
    tuned = Advisor(
        replace(
            evidence_of(task.labeled, task.labels, head.baseline.out_of_fold),
            memorised=True,
            unseen_logits=2 * logits[:1000],
        )
    )
    scratch = Advisor(evidence_of(task.labeled, task.labels, head.out_of_fold * np.nan))
    for name, blind in {"tuned": tuned, "scratch": scratch}.items():
        row[name], row[f"{name} covered"] = judge(
            census_of(blind, 2 * logits, unfamiliar).whole.shares, task.pool_labels
        )

    equal = 1 / np.bincount(task.test_labels)[task.test_labels]
    row["ECE equal"] = calibration_error(calibrated(test, advisor.temperature), task.test_labels, equal)
    for name, mix in {"ECE pool": taker.whole.mix(), "ECE pool, no prior": None}.items():
        row[name] = calibration_error(
            calibrated(logits, advisor.temperature, mix), task.pool_labels, np.ones(len(logits))
        )
    stated, true = measure_accuracy(evidence.labeled, cross_validated=True), task.score(test.argmax(1)) / 100
    return row | {"stated - true": stated.balanced - true, "accuracy covered": float(stated.low <= true <= stated.high)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", help="the .npy file of a set's embeddings, with {} for the set")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="set/shape")
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--quapy", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # QuaPy's, about classes with fewer labels than folds
    rows = {}
    for seed in options.seeds:
        for task in options.tasks:
            rows[task, seed] = measure(load(options, *task.split("/"), seed), options.quapy)
            print(task, seed, {name: round(float(value), 4) for name, value in rows[task, seed].items()}, flush=True)
    table = pandas.DataFrame(rows).T.groupby(level=0, sort=False).mean()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()

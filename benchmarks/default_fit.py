"""The default learner against its labels-only model and scikit-learn, on embeddings from store_embeddings.py.

    python benchmarks/default_fit.py FOLDER [--table plan|stress|sklearn] [--seeds 10 11 12]

Each set has the backbone, size and pool sample that suit a few minutes on two slow cores.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from default_learner import learn
from embedded_tasks import STRESSES, EmbeddedTask, load_task
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from tailwise.stats.splits import Labels

PLANS = {
    "cifar10": ("168", 5300),
    "cifar100": ("base-168", 3100),
    "plankton": ("base-168", 3400),
    "clothing": ("224", 3400),
}
SHAPES = {
    "cifar10": ("consistent", "reversed", "uniform", "shuffled"),
    "cifar100": ("consistent", "reversed", "uniform"),
    "plankton": ("consistent", "shuffled"),
    "clothing": ("consistent", "shuffled"),
}


def ours(task: EmbeddedTask, seed: int) -> dict[str, float]:
    learned = learn(task.labeled, Labels.of(task.labels, task.groups), task.pool, seed)
    alone, kept = (task.score(each.head.logits(task.test).argmax(1)) for each in (learned.candidates[0], learned.best))
    return {"Labels only": alone, "Default": kept, "Gain": kept - alone}


def scikit_learn(task: EmbeddedTask) -> dict[str, float]:
    """On centred embeddings of length 10, which suits all three far better than raw ones."""
    centre = task.labeled.mean(0, dtype=np.float32)
    labeled, pool, test = (
        10 * (rows - centre) / np.linalg.norm(rows - centre, axis=1, keepdims=True)
        for rows in (task.labeled, task.pool, task.test)
    )
    both, marks = np.concatenate([labeled, pool]), np.concatenate([task.labels, np.full(len(pool), -1)])
    logistic = LogisticRegression(C=0.1, class_weight="balanced", tol=1e-3)
    models = {
        "Logistic": logistic.fit(labeled, task.labels),
        "SelfTraining": SelfTrainingClassifier(logistic, max_iter=3).fit(both, marks),
        "LabelSpreading": LabelSpreading("knn", n_neighbors=10, alpha=0.8).fit(both, marks),
    }
    return {name: task.score(model.predict(test)) for name, model in models.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--table", choices=["plan", "stress", "sklearn"], default="plan")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # LabelSpreading divides by zero where no label reaches an image
    means, gains = [], []
    for name, (variant, count) in PLANS.items():
        shapes = {"plan": SHAPES[name], "stress": STRESSES, "sklearn": SHAPES[name][: 2 if "cifar" in name else 1]}
        for shape in shapes[args.table]:
            runs = []
            for seed in args.seeds:
                task = load_task(args.data, f"{args.folder}/{{}}-{variant}.npy", name, shape, seed).with_pool(
                    slice(count)
                )
                runs.append(scikit_learn(task) if args.table == "sklearn" else ours(task, seed))
            if not means:
                print("| Task |", " | ".join(runs[0]), "|")
            means.append(np.mean([list(run.values()) for run in runs], axis=0))
            gains += [run["Gain"] for run in runs if "Gain" in run]
            print(f"| {name} {shape} |", " | ".join(f"{value:.1f}" for value in means[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{value:.1f}" for value in np.mean(means, axis=0)), "|")
    if gains:
        print(f"The lowest gain in a single run: {min(gains):.1f}")


if __name__ == "__main__":
    main()

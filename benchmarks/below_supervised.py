"""Why some methods score below plain supervised training on cached features: each case, and a change that tests why."""

import argparse
from pathlib import Path

import numpy as np
import torch
from embedded_tasks import load_task

from tailwise.core.settings import Settings
from tailwise.encoders.neck import Neck
from tailwise.learners.on_features import FEATURE_RECIPE
from tailwise.methods.composite import configure
from tailwise.sources.features import FeatureSource
from tailwise.stats.splits import Labels
from tailwise.training.loop import train
from tailwise.training.recipe import EngineConfig
from tailwise.training.trainer import Setup

SEEDS = (0, 1, 2)
CASES = {  # a run is a method, then its settings
    ("cifar10", "consistent"): [
        "fixmatch",
        "fixmatch+posthoc",
        "cdmad cdmad.weight=1",
        "cdmad",
        "acr acr.adaptive=false",
        "acr",
    ],
    ("cifar10", "reversed"): ["crestplus", "crest"],
    ("cifar100", "consistent"): [
        "fixmatch",
        "fixmatch+posthoc",
        "daso",
        "daso+posthoc",
        "crestplus+la",
        "crestplus+la crest.alpha=20",
    ],
    ("cifar100", "uniform"): ["crest", "crest crest.alpha=20"],
    ("clothing", "consistent"): [
        "fixmatch",
        "fixmatch+posthoc",
        "cpe",
        "cpe train.rate=0.05",
    ],
    ("plankton", "consistent"): ["fixmatch", "fixmatch+posthoc", "darp", "darp+posthoc"],
}


def recalls(task, run):
    """Balanced accuracy in percent: on all classes, on the third with the most labels, and on that with the fewest."""
    method, *given = run.split()
    settings = Settings(given)
    source, counts = (
        FeatureSource(np.concatenate([task.labeled, task.pool]), torch.device("cpu")),
        np.bincount(task.labels),
    )
    setup = Setup(
        source=source,
        labels=Labels.of(task.labels),
        make_encoder=lambda: Neck(source.sample),
        parts=configure(method, settings, pretrained=True),
        recipe=settings.apply("train", FEATURE_RECIPE),
        engine=EngineConfig(compile="off"),
        pretrained=True,
    )
    trainer, _ = train(setup)
    right = trainer.predict(trainer.encode(task.test)).argmax(1).numpy() == task.test_labels
    ranked = (100 * np.bincount(task.test_labels, right) / np.bincount(task.test_labels))[np.argsort(-counts)]
    return ranked.mean(), ranked[: len(ranked) // 3].mean(), ranked[-(len(ranked) // 3) :].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", help="each set's .npy file, with {} for the set's name")
    parser.add_argument("--data", type=Path, default="../shared/data")
    options = parser.parse_args()
    print("| Task | Run | All | Head | Tail |\n|---|---|---|---|---|")
    for (name, shape), runs in CASES.items():
        tasks = [load_task(options.data, options.embeddings, name, shape, seed) for seed in SEEDS]
        for run in ["supervised", *runs]:
            means = np.mean([recalls(task, run) for task in tasks], 0)
            print(f"| {name}, {shape} | `{run}` |", " | ".join(f"{mean:.1f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()

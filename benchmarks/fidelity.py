"""Repeat the run of the ACR authors' own program, and print the two curves side by side.

python benchmarks/fidelity.py OUT [--data ../shared/data] [--until 7000] [--device auto]

CIFAR10-LT 500/4000, ratio 100, reversed pool, each class's first rows, on the 250,000-step schedule. Repeating the
command resumes it. The data folder holds cifar10-train.parquet and cifar10-test.parquet.
"""

import argparse
from pathlib import Path

import numpy as np

from tailwise.core.devices import pick_device
from tailwise.data.decode import decode_batches
from tailwise.data.listing import list_labeled
from tailwise.data.splits import long_tail_split
from tailwise.encoders.image import scratch_encoder
from tailwise.methods.composite import configure
from tailwise.sources.pixels import PixelSource
from tailwise.stats.splits import Labels
from tailwise.training.loop import train
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Setup

# Step: balanced head, standard head, tau. Their program at commit 9a8f421, on a CPU in bfloat16, seed 0.
AUTHORS = {
    1000: (26.1, 20.3, 2.00),
    2000: (40.8, 30.1, 2.00),
    3000: (53.1, 40.8, 2.00),
    4000: (57.3, 44.8, 1.06),
    5000: (60.7, 51.0, 1.36),
    6000: (62.6, 55.9, 1.41),
    7000: (64.0, 59.1, 1.42),
}


def read(path):
    catalog = list_labeled(path)
    return catalog, np.unique(catalog.labels, return_inverse=True)[1]


def pixels(catalog):
    return np.concatenate([batch.pixels for batch in decode_batches(catalog, 32, 1000)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--until", type=int, default=max(AUTHORS))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    (images, labels), (test, truth) = (read(arguments.data / f"cifar10-{part}.parquet") for part in ("train", "test"))
    split = long_tail_split(labels, n1=500, ratio=100, m1=4000, pool="reversed", seed=None)
    store, test_store = pixels(images.take(np.concatenate(split))), pixels(test)

    def monitor(trainer):
        features = trainer.encode(test_store)
        heads = {"balanced": trainer.predict(features), "standard": trainer.state.average.method.head(features)}
        return {name: 100 * (logits.argmax(1).cpu().numpy() == truth).mean() for name, logits in heads.items()}

    setup = Setup(
        source=PixelSource(store, pick_device(arguments.device)),
        labels=Labels.of(labels[split.labeled]),
        make_encoder=lambda: scratch_encoder("wrn-28-2", store),
        parts=configure("acr"),
        recipe=Recipe(),
        engine=EngineConfig(log_every=1000, compile="on"),
    )
    arguments.out.mkdir(parents=True, exist_ok=True)
    _, history = train(setup, arguments.out, monitor=monitor, until=arguments.until)
    print("| Step | Balanced head | Authors' | Standard head | Authors' | τ(t) | Authors' |\n|" + "---|" * 7)
    for entry in history:
        if entry["step"] in AUTHORS or entry["step"] % 25_000 == 0:
            ours = (f"{entry['balanced']:.1f}", f"{entry['standard']:.1f}", f"{entry['tau']:.2f}")
            pairs = zip(ours, AUTHORS.get(entry["step"], [""] * 3), strict=True)
            print(f"| {entry['step']:,} | " + " | ".join(f"{mine} | {theirs}" for mine, theirs in pairs) + " |")


if __name__ == "__main__":
    main()

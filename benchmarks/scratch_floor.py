"""Check that the from-scratch default never ends below labels-only training of the same cost, on other data.

python benchmarks/scratch_floor.py fashion|plankton [--steps 1500] [--model quick-6-64] [--seed 10] [--device auto]

Fashion-MNIST (Debian's dataset-fashion-mnist) is cut like CIFAR10-LT, with a consistent and a reversed pool. Plankton
keeps its own class sizes: a fifth is held out for testing, and a sixteenth of the rest is labeled.
"""

import argparse
import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
from fidelity import pixels, read

from tailwise.core.devices import pick_device
from tailwise.data.catalog import Catalog
from tailwise.data.splits import long_tail_split, share_split
from tailwise.encoders.image import scratch_encoder
from tailwise.methods.composite import configure
from tailwise.sources.pixels import PixelSource
from tailwise.stats.metrics import summary_scores
from tailwise.stats.splits import Labels
from tailwise.training.loop import train
from tailwise.training.presets import PRESETS
from tailwise.training.recipe import EngineConfig
from tailwise.training.trainer import Setup, Trainer


def read_fashion(folder, part):
    images, labels = (
        np.frombuffer(gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=header)
        for kind, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 28, 28), labels.astype(np.int64)


def tasks(arguments):
    """Each task's name, store, labels, test images and their labels. All share one labeled set."""
    if arguments.name == "fashion":
        (images, labels), (test, truth) = (read_fashion(arguments.fashion, part) for part in ("train", "t10k"))
        test = pixels(Catalog.from_memory(list(test)))
        for pool in arguments.pools:
            split = long_tail_split(labels, n1=500, ratio=100, m1=4000, pool=pool, seed=arguments.seed)
            store = pixels(Catalog.from_memory(list(images[np.concatenate(split)])))
            yield f"fashion, {pool}", store, labels[split.labeled], test, truth
    else:
        catalog, labels = read(arguments.data / "plankton.parquet")
        images, (test, rest) = pixels(catalog), share_split(labels, 1 / 5, arguments.seed)
        labeled, pool = (rest[rows] for rows in share_split(labels[rest], 1 / 16, arguments.seed))
        yield "plankton", images[np.concatenate([labeled, pool])], labels[labeled], images[test], labels[test]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=["fashion", "plankton"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps", type=int, nargs="+", default=[1500])
    parser.add_argument("--model", default="quick-6-64")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--pools", nargs="+", default=["consistent", "reversed"], help="for fashion")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    fast, floors = PRESETS["fast"], {}
    print("| Task | Steps | Balanced accuracy | Labels alone | Their steps |\n|---|---|---|---|---|")
    for name, store, labels, test, truth in tasks(arguments):

        def score(setup, test=test, truth=truth):
            trainer, _ = train(setup)
            predictions = trainer.predict(trainer.encode(test)).argmax(1).cpu().numpy()
            return 100 * summary_scores(truth, predictions, list(range(setup.labels.num_classes)))["balanced_accuracy"]

        for steps in arguments.steps:
            setup = Setup(
                source=PixelSource(store, pick_device(arguments.device), fast.augment),
                labels=Labels.of(labels),
                make_encoder=lambda store=store: scratch_encoder(arguments.model, store),
                parts=configure(fast.method),
                recipe=replace(fast.recipe, steps=steps),
                engine=EngineConfig(compile="off"),
                seed=arguments.seed,
            )
            plan = Trainer(setup)
            alone = replace(fast.recipe, steps=sum(plan.stage_work) // plan.layouts[0].work)
            if steps not in floors:
                floors[steps] = score(replace(setup, parts=configure("la"), recipe=alone))
            print(f"| {name} | {steps:,} | {score(setup):.1f} | {floors[steps]:.1f} | {alone.steps:,} |", flush=True)


if __name__ == "__main__":
    main()

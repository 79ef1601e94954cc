"""Embed the shared sets once, for the benchmarks that work on stored embeddings. It takes minutes on a GPU.

    python benchmarks/store_embeddings.py FOLDER [--data ../shared/data]

Writes FOLDER/<set>-168.npy, <set>-224.npy and <set>-base-168.npy, with rows in the order of the Parquet files.
"""

import argparse
from pathlib import Path

import numpy as np

from tailwise.core.devices import pick_device
from tailwise.data.listing import list_images
from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.pretrained import BASE, SMALL
from tailwise.sources.embed import Embedder

VARIANTS = {"168": (SMALL, 168), "224": (SMALL, 224), "base-168": (BASE, 168)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for variant in args.variants:
        embedder = Embedder(load_pretrained(*VARIANTS[variant]).with_middle(False), pick_device())
        for table in sorted(args.data.glob("*.parquet")):
            features = embedder.collect(list_images(table), table.stem).features
            np.save(args.folder / f"{table.stem}-{variant}.npy", features)


if __name__ == "__main__":
    main()

"""Images a second of `predict` on new files, beside DINOv2 small at 168 pixels alone, and on large photos.

    python benchmarks/cascade_speed.py RUN...    # runs that `auto_fit.py --keep` left, named SET-SEED

Each timing has an empty cache and an open model. The photos are the first run's images, enlarged to 12 megapixels.
"""

import argparse
import io
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from field_tasks import write_task
from PIL import Image

import tailwise
from tailwise.cli.process import tune_command_process
from tailwise.data.decode import decode_batches
from tailwise.data.listing import list_images
from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.pretrained import SMALL
from tailwise.sources.embed import Embedder

BASELINE_IMAGES, PHOTOS = 300, 60
COPIES = 10  # of each photo, as in a small set most images would go on to the backbone as its sample


def speed(work: Callable[[], object], images: int) -> float:
    with tempfile.TemporaryDirectory() as os.environ["TAILWISE_CACHE"]:
        start = time.perf_counter()
        work()
        return images / (time.perf_counter() - start)


def predict_speed(run: Path, files: list[Path], out: Path) -> float:
    model = tailwise.load(run, "cpu")
    return speed(lambda: model.predict_to_csv(files, out), len(files))


def backbone_speed(run: Path, files: list[Path]) -> float:
    embedder = Embedder(load_pretrained(SMALL, 168), tailwise.load(run, "cpu").saved.predictor.device)
    embedder.engine.seconds_per_image()  # warms up
    return speed(lambda: embedder.collect(list_images(files), "Embedding"), len(files))


def time_photos(run: Path, files: list[Path], folder: Path) -> None:
    grain = np.random.default_rng(0).integers(-8, 8, (3000, 4000, 1), np.int16)
    photos = []
    for file in files:
        pixels = np.array(Image.open(file).convert("RGB").resize((4000, 3000), Image.Resampling.BILINEAR))
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(photo := io.BytesIO(), "JPEG", quality=90)
        for copy in range(COPIES):  # a byte after the picture's end keeps the cache from knowing it
            photos.append(folder / f"{len(photos)}.jpg")
            photos[-1].write_bytes(photo.getvalue() + bytes([copy]))
    decoding = speed(lambda: list(decode_batches(list_images(photos), 168, 16)), len(photos))
    model = tailwise.load(run, "cpu")
    predicting = speed(lambda: model.predict(photos), len(photos))
    print(f"12-megapixel JPEGs: {predicting:.1f} a second, {predicting / decoding:.0%} of decoding alone")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--images", type=int, default=2000)
    args = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    tune_command_process()
    ratios = []
    for run in args.runs:
        name, seed = run.name.split("-")
        with tempfile.TemporaryDirectory() as folder:
            task = Path(folder)
            write_task(args.data, name, task, int(seed), unknown=False)
            # The test images, which the network has never seen.
            files = np.random.default_rng(0).permutation(sorted(task.glob("test/*/*")))[: args.images].tolist()
            ours, baseline = predict_speed(run, files, task / "out.csv"), backbone_speed(run, files[:BASELINE_IMAGES])
            ratios.append(ours / baseline)
            print(
                f"{name}: {len(files)} images, {ours:.0f} a second against {baseline:.0f}: {ratios[-1]:.1f}x",
                flush=True,
            )
            if run == args.runs[0]:
                time_photos(run, files[:PHOTOS], task)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()

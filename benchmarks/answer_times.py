"""Whole-command times of count, suggest and report with 100 classes and every embedding cached.

The pool repeats CIFAR-100's files with a few bytes added, and the cache is filled from stored embeddings (DINOv2 small,
168 pixels) plus a little noise, so that no image has to be embedded. Reading the same files is the baseline.

python benchmarks/answer_times.py 'embeddings/{}-168.npy' --work /some/empty/folder
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import tailwise
from tailwise.api import answers
from tailwise.core.devices import pick_device
from tailwise.data.decode import content_keys
from tailwise.data.listing import list_images, list_labeled
from tailwise.data.splits import long_tail_split
from tailwise.encoders.backbones import load_pretrained
from tailwise.sources.embed import Embedder

MODEL, SIZE, STEP = "vit_small_patch14_dinov2.lvd142m", 168, 40_000


def prepare(options):
    images = list_labeled(options.data / "cifar100-train.parquet")
    features = np.load(options.embeddings.format("cifar100-train"))
    split = long_tail_split(np.unique(images.labels, return_inverse=True)[1], n1=50, ratio=10, m1=400, pool="uniform")
    encoder = load_pretrained(MODEL, SIZE)
    encoder.spec["int8"] = True  # as fit sets it; it is part of the cache's key
    cache, random = Embedder(encoder, pick_device("cpu")).cache, np.random.default_rng(0)
    labeled, rows = images.take(split.labeled), np.sort(split.pool)
    cache.put(content_keys(labeled), features[split.labeled])
    files = [images.read(row) for row in rows]
    for part in range(options.times):
        folder = options.work / "pool" / str(part)
        folder.mkdir(parents=True)
        for number, content in enumerate(files):
            (folder / f"{number:05}.jpg").write_bytes(content + bytes([part]))
        noise = 0.3 * random.standard_normal(features[rows].shape, np.float32) if part else 0
        cache.put(content_keys(list_images(folder)), (features[rows] + noise).astype(np.float16))
    record_fit = answers.record_fit
    with mock.patch.object(
        answers, "record_fit", lambda *given: timed("findings and report, in fit", record_fit, *given)
    ):
        tailwise.fit(
            labeled, options.work / "pool" / "0", out=options.work / "run", model=MODEL, img_size=SIZE, device="cpu"
        )


def timed(title, work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    print(f"{title}: {time.perf_counter() - start:.1f} s", flush=True)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "tailwise", *map(str, arguments)], check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", help="the .npy file of a set's embeddings, with {} for the set")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--work", type=Path, required=True, help="filled on the first run, and reused")
    parser.add_argument("--times", type=int, default=10, help="the large pool, in multiples of 40,000")
    parser.add_argument("--prepare-only", action="store_true")
    options = parser.parse_args()
    os.environ["TAILWISE_CACHE"], run = str(options.work / "cache"), options.work / "run"
    if not run.exists():
        prepare(options)
    if options.prepare_only:
        return
    timed("report", command, "report", run)
    for size, pool in {STEP: options.work / "pool" / "0", STEP * options.times: options.work / "pool"}.items():
        timed(f"listing and hashing {size:,} files", lambda pool: content_keys(list_images(pool)), pool)
        for verb in ("count", "suggest"):
            timed(f"{verb} {size:,}", command, verb, run, pool, "--device=cpu", "--out", options.work / f"{verb}.csv")


if __name__ == "__main__":
    main()

"""How soon the labeling page answers, and its memory.

python benchmarks/label_speed.py --images 0 100000 1000000

The first images are timed from the command, on drawn 640 x 480 photos with an empty cache. For the large pools, drawn
embeddings of 100 classes stand in for the backbone's, a tenth of them have labels, and all else is the real page.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tailwise.cli.process import tune_command_process
from tailwise.data.catalog import Catalog
from tailwise.data.origins import Files
from tailwise.data.page_rows import How
from tailwise.labeling.book import LabelBook
from tailwise.labeling.embeddings import load_embedder
from tailwise.labeling.server import PageServer, listen
from tailwise.labeling.workbench import Workbench

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_client import Client, fetch

CLASSES, KINDS, PHOTOS, ROUNDS = 100, 20_000, 500, 3


def first_images(folder):
    random = np.random.default_rng(10)
    for number in range(PHOTOS):
        Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((640, 480)).save(folder / f"{number}.jpg")
    command = [sys.executable, "-m", "tailwise", "label", folder, "--out", folder / "labels.csv", "--no-browser"]
    started, environment = time.perf_counter(), os.environ | {"TAILWISE_CACHE": str(folder / ".cache")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        page = Client(process.stdout.readline().strip())
        while not (tiles := page.ask("screen/label")["tiles"]):
            time.sleep(0.3)
        assert all(fetch(f"{page.address}thumbnail/{tile['id']}")[0] == 200 for tile in tiles)
        seconds = time.perf_counter() - started
        process.kill()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"First {len(tiles)} images: {seconds:.1f} s ({used.ru_utime + used.ru_stime:.1f} s of CPU)", flush=True)


def timed(times, name, work, /, *arguments, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **options)
    times.setdefault(name, []).append((time.perf_counter() - wall, time.process_time() - cpu))
    return result


def large_pool(size, folder):
    tune_command_process()
    random = np.random.default_rng(10)
    pool = Catalog.of(Files(folder), [f"site-{row % 500}/IMG_{row:07}.jpg" for row in range(size)], str(folder))
    pool.keys = np.arange(1, size + 1, dtype=np.uint64)
    embedder = load_embedder(Catalog(), torch.device("cpu"), None, None, None)
    truth = (CLASSES * random.random(KINDS) ** 2).astype(int)
    centres = 0.2 * random.standard_normal((CLASSES, embedder.encoder.width), np.float32)
    kinds = (centres[truth] + random.standard_normal((KINDS, centres.shape[1]), np.float32)).astype(np.float16)
    embedder.stream = lambda batch: [(np.arange(len(batch)), kinds[batch.keys % KINDS], [""] * len(batch))]
    book = LabelBook(folder / "labels.csv", pool, Catalog())
    book.add_classes_of_run([f"class {number}" for number in range(CLASSES)])
    labels = {row: f"class {truth[(row + 1) % KINDS]}" for row in range(size // 10)}
    book.assign(labels, How.BULK, dict.fromkeys(labels, ""))
    bench, times = Workbench(book, embedder, []), {}
    for _ in bench.embeddings.fill(embedder, pool, np.arange(size)):
        pass
    bench.start()
    page = Client(PageServer(bench, listen(0)).address)

    def learn():
        while bench.learning:
            time.sleep(0.01)

    learn()
    for _ in range(ROUNDS if size < 500_000 else 1):
        tiles = timed(times, "next page", page.ask, "screen/label")["tiles"]
        timed(times, "groups", page.ask, "screen/label", view="groups")
        timed(times, "class", page.ask, "screen/label", view="surest", name="class 0")
        timed(times, "more like this", page.ask, "screen/label", view="like", image=0)
        timed(times, "browse", page.ask, "screen/browse")
        images = [{"id": tile["id"], "was": "", "label": tile["guess"]} for tile in tiles]
        timed(times, "save", page.ask, "labels", images=images, bulk=True)
        timed(times, "refit", lambda: (timed(times, "next page, refitting", page.ask, "screen/label"), learn()))
    timed(times, "draw an audit", page.ask, "audit/draw", size=200)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(f"{size:,} images: {peak:.2f} GiB at most. Medians:")
    for name, found in times.items():
        wall, cpu = 1000 * np.median(found, axis=0)
        print(f"  {name}: {wall:,.0f} ms ({cpu:,.0f} ms of CPU)", flush=True)
    bench.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", nargs="+", type=int, default=[0, 100_000, 1_000_000], help="0 times the start")
    for size in parser.parse_args().images:
        with tempfile.TemporaryDirectory() as folder:
            if not size:
                first_images(Path(folder))
                continue
            process = multiprocessing.get_context("spawn").Process(target=large_pool, args=(size, Path(folder)))
            process.start()
            process.join()


if __name__ == "__main__":
    main()

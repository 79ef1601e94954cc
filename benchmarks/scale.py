"""Time and peak memory as the pool grows, with 1,000 classes.

    python benchmarks/scale.py --sizes 10000 100000 1000000

The images are generated 8 x 8 files and the network is tiny, so this measures everything but a backbone, whose cost per
image is constant. Each figure comes from a process of its own, imports included.
A million files need 4 GiB in the temporary folder. POSIX only.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CLASSES = 1000
LABELS = np.repeat(np.arange(CLASSES), np.geomspace(30, 1, CLASSES).round().astype(int))
PER_FOLDER = 1000


def pool_classes(rng, size):
    shares = rng.permutation(np.geomspace(100, 1, CLASSES))
    return rng.choice(CLASSES, size, p=shares / shares.sum())


def write_images(folder, classes, rng):
    patterns = np.random.default_rng(0).integers(40, 215, (CLASSES, 2, 2, 3)).repeat(4, 1).repeat(4, 2)
    folder.mkdir(parents=True)
    pixels = (patterns[classes] + rng.integers(-40, 40, (len(classes), 8, 8, 3))).astype(np.uint8)
    for number, image in enumerate(pixels):
        (folder / f"{number:04}.ppm").write_bytes(b"P6 8 8 255\n" + image.tobytes())


def prepare(root, _):
    import tailwise

    write_images(root / "labeled", LABELS, np.random.default_rng(1))
    rows = [f"labeled/{number:04}.ppm,class {label}" for number, label in enumerate(LABELS)]
    (root / "labels.csv").write_text("\n".join(["path,label", *rows]))
    options = {"mode": "scratch", "model": "wrn-10-1", "img_size": 8, "steps": 300}
    tailwise.fit(root / "labels.csv", out=root / "run", **options)


def walk(root, _):
    """The floor for `gather`: the standard library finds and reads the same files."""
    return sum(len(Path(top, name).read_bytes()) for top, _, names in os.walk(root / "pool") for name in names)


def gather(root, size):
    from tailwise.data.dataset import gather

    assert len(gather(root / "labels.csv", root / "pool").pool) == size


def command(name):
    def run(root, _):
        from tailwise.cli.main import build_app

        out = root / f"{name}.csv"
        build_app()([name, str(root / "run"), str(root / "pool"), "--out", str(out)], standalone_mode=False)
        out.unlink()

    return run


STAGES = {"walk": walk, "gather": gather}
STAGES |= {name: command(name) for name in ("predict", "count", "suggest")}


def measure(stage, root, size):
    arguments = [sys.executable, __file__, "--child", stage, str(root), str(size)]
    environment = os.environ | {"TAILWISE_CACHE": str(root / "cache")}
    started = time.perf_counter()
    output = subprocess.run(arguments, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return {"seconds": round(time.perf_counter() - started, 1), **json.loads(output.splitlines()[-1])}


def child(stage, root, size):
    (STAGES | {"prepare": prepare})[stage](Path(root), int(size))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1), "peak_mib": round(peak)}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000], help="multiples of 1000")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(*options.child)
    rng, folders = np.random.default_rng(2), 0
    classes = pool_classes(rng, max(options.sizes)).reshape(-1, PER_FOLDER)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        measure("prepare", root, 0)
        for size in sorted(options.sizes):
            while folders < size // PER_FOLDER:
                write_images(root / f"pool/site {folders // 32}/card {folders}", classes[folders], rng)
                folders += 1
            for stage in options.stages:
                print(json.dumps({"stage": stage, "images": size, **measure(stage, root, size)}), flush=True)


if __name__ == "__main__":
    main()

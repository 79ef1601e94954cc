"""Time and peak memory as the pool grows, with 1,000 classes or another number.

    python benchmarks/scale.py --sizes 10000 100000 1000000
    python benchmarks/scale.py --sizes 10000 --classes 3000 --stages fit

The images are generated 8 x 8 files and the networks are tiny, so this measures everything but a backbone, whose cost
per image is constant. Each figure comes from a process of its own, imports included. A million files need 4 GiB in the
temporary folder. POSIX only.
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

PER_FOLDER = 1000
BACKBONE = {"architecture": "vit_small_patch14_dinov2", "model_args": {"depth": 2, "embed_dim": 32, "num_heads": 2}}


def pool_classes(rng, size, classes):
    shares = rng.permutation(np.geomspace(100, 1, classes))
    return rng.choice(classes, size, p=shares / shares.sum())


def write_images(folder, labels, classes, rng):
    patterns = np.random.default_rng(0).integers(40, 215, (classes, 2, 2, 3)).repeat(4, 1).repeat(4, 2)
    folder.mkdir(parents=True)
    pixels = (patterns[labels] + rng.integers(-40, 40, (len(labels), 8, 8, 3))).astype(np.uint8)
    for number, image in enumerate(pixels):
        (folder / f"{number:04}.ppm").write_bytes(b"P6 8 8 255\n" + image.tobytes())


def prepare(root, classes):
    import timm
    from safetensors.torch import save_file

    import tailwise

    labels = np.repeat(np.arange(classes), np.geomspace(30, 1, classes).round().astype(int))
    write_images(root / "labeled", labels, classes, np.random.default_rng(1))
    rows = [f"labeled/{number:04}.ppm,class {label}" for number, label in enumerate(labels)]
    (root / "labels.csv").write_text("\n".join(["path,label", *rows]))
    options = {"mode": "scratch", "model": "wrn-10-1", "img_size": 8, "steps": 300, "set": ["trial.share=0"]}
    tailwise.fit(root / "labels.csv", out=root / "run", **options)
    backbone = timm.create_model(BACKBONE["architecture"], img_size=28, init_values=0.5, **BACKBONE["model_args"])
    (root / "backbone").mkdir()
    save_file(backbone.state_dict(), root / "backbone/model.safetensors")
    (root / "backbone/config.json").write_text(json.dumps(BACKBONE))


def walk(root, _):
    """The baseline: the standard library finds and reads the same files."""
    return sum(len(Path(top, name).read_bytes()) for top, _, names in os.walk(root / "pool") for name in names)


def fit(root, size):
    from tailwise.cli.main import build_app

    arguments = [root / "labels.csv", "--unlabeled", root / "pool", "--out", root / f"fit-{size}"]
    arguments += ["--mode", "probe", "--model", root / "backbone", "--img-size", 28]
    build_app()(["fit", *map(str, arguments)], standalone_mode=False)


def command(name):
    def run(root, _):
        from tailwise.cli.main import build_app

        out = root / f"{name}.csv"
        build_app()([name, str(root / "run"), str(root / "pool"), "--out", str(out)], standalone_mode=False)
        out.unlink()

    return run


STAGES = {"walk": walk, "fit": fit}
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
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(*options.child)
    rng, folders = np.random.default_rng(2), 0
    labels = pool_classes(rng, max(options.sizes), options.classes).reshape(-1, PER_FOLDER)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        measure("prepare", root, options.classes)
        for size in sorted(options.sizes):
            while folders < size // PER_FOLDER:
                write_images(root / f"pool/site {folders // 32}/card {folders}", labels[folders], options.classes, rng)
                folders += 1
            for stage in options.stages:
                print(json.dumps({"stage": stage, "images": size, **measure(stage, root, size)}), flush=True)


if __name__ == "__main__":
    main()

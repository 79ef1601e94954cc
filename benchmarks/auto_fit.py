"""The default fit on the nine sets with shuffled pools, through the command, beside what it replaces.

    python benchmarks/auto_fit.py results.jsonl --sets signs fish --seeds 20 21    # goes on where it stopped

The arms are the default; the same without the pool for the same work; `--time-limit 1h`; `--mode probe`; `--method acr`
on the small network; a plain timm script and AutoGluon, which get the default's time; and with `--released SRC` the
default of another checkout.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas
from field import count_scores
from field_tasks import SETS, write_task

KEYS = ["set", "seed", "arm"]


def python(*arguments: object, source: Path | None = None, program: str = sys.executable) -> tuple[str, float]:
    """What it prints, and its peak memory in GiB."""
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    with tempfile.TemporaryFile("w+") as errors:
        command = [program, *map(str, arguments)]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True)
        printed = process.stdout.read()
        _, failed, usage = os.wait4(process.pid, 0)
        if failed:
            errors.seek(0)
            sys.exit(errors.read())
    return printed, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def measure(arm: str, task: Path, truth: pandas.Series, default: dict, args: argparse.Namespace) -> dict[str, float]:
    """`default` is the row of the first arm."""
    if arm in ("timm", "autogluon"):
        program = args.autogluon if arm == "autogluon" else sys.executable
        printed, _ = python(Path(__file__).with_name(f"{arm}_script.py"), task, default["seconds"], program=program)
        return {"accuracy": float(printed.split()[-1])}
    run, source = task / arm, args.released if arm == "released" else None

    def tailwise(*arguments: object) -> str:
        return python("-m", "tailwise", *arguments, source=source)[0]

    pool = ["--unlabeled", task / "pool"]
    options = {
        "default": pool,
        "no pool": ["--steps", default.get("steps")],
        "hour": [*pool, "--time-limit", "1h"],
        "probe": [*pool, "--mode", "probe"],
        "acr": [*pool, "--mode", "auto", "--method", "acr"],
        "released": pool,
    }[arm]
    start = time.monotonic()
    _, memory = python("-m", "tailwise", "fit", task / "labeled", "--out", run, *options, source=source)
    row = {"seconds": time.monotonic() - start, "memory": memory}
    row["accuracy"] = json.loads(tailwise("eval", run, task / "test", "--json"))["balanced_accuracy"]
    record = json.loads((run / "run.json").read_text())
    row["backbone"] = f"{record['plan']['model'].split('_')[1]} {record['plan']['img_size']}"
    if arm != "default":
        return row
    stated = json.loads(tailwise("report", run, "--json"))["balanced_accuracy"]
    row |= {f"stated {name}": value for name, value in stated.items()}
    tailwise("predict", run, task / "test", "--out", task / "thorough.csv", "--thorough")
    predicted = pandas.read_csv(task / "thorough.csv", dtype={"label": str})
    classes = predicted["path"].str.split("/").str[1]
    row["thorough"] = (predicted["label"] == classes).groupby(classes).mean().mean()
    row["confidence"] = predicted["confidence"].groupby(classes).mean().mean()
    if args.counts:
        tailwise("count", run, task / "pool", "--out", task / "counts.csv")
        counts = pandas.read_csv(task / "counts.csv", dtype={"class": str})
        row |= {f"count {name}": value for name, value in count_scores(counts, truth, classes.unique()).items()}
    answered = record["summary"].get("answered by the small network alone", "0%")
    return row | {"steps": record["plan"]["steps"], "answered": int(answered.partition("%")[0]) / 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[20])
    parser.add_argument("--arms", nargs="*", default=["no pool", "probe", "timm"], help="beside the default")
    parser.add_argument("--autogluon", metavar="PYTHON", default=sys.executable, help="of an environment that has it")
    parser.add_argument("--released", type=Path)
    parser.add_argument("--counts", action="store_true", help="also count the pool, which embeds the rest of it")
    parser.add_argument("--keep", type=Path, help="a folder for the default's runs, for cascade_speed.py")
    args = parser.parse_args()
    args.results.touch()
    done = {tuple(row[key] for key in KEYS): row for row in map(json.loads, args.results.read_text().splitlines())}
    for name, seed in ((name, seed) for seed in args.seeds for name in args.sets):
        with tempfile.TemporaryDirectory() as folder:
            truth = write_task(args.data, name, Path(folder), seed, unknown=False)
            for arm in ["default", *args.arms, *["released"] * bool(args.released)]:
                if (key := (name, seed, arm)) not in done:
                    row = measure(arm, Path(folder), truth, done.get((name, seed, "default"), {}), args)
                    done[key] = dict(zip(KEYS, key, strict=True)) | row
                    with args.results.open("a") as file:
                        print(json.dumps(done[key], default=float), file=file)
                    if args.keep and arm == "default":
                        shutil.copytree(Path(folder) / arm, args.keep / f"{name}-{seed}")
    rows = pandas.read_json(args.results, lines=True)
    print(rows.pivot_table("accuracy", "set", "arm", sort=False).round(3).to_string(), end="\n\n")
    print(rows[rows["arm"] == "default"].drop(columns="arm").round(3).to_string(index=False))


if __name__ == "__main__":
    main()

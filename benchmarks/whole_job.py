"""A practitioner's whole job through the command, beside another checkout's: `fit` from an empty cache, then `count`.

python benchmarks/whole_job.py --released SRC

Today's model also counts for one minute, from an empty cache. The weights must have been downloaded already.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import pandas
from auto_fit import python
from field import count_scores
from field_tasks import LONG_TAILS, write_large_task


def timed(*command: object, cache: Path, source: Path | None) -> dict[str, float]:
    os.environ["TAILWISE_CACHE"] = str(cache)
    start = time.monotonic()
    _, memory = python("-m", "tailwise", *command, source=source)
    return {"seconds": time.monotonic() - start, "GiB": memory}


def count(run: Path, task: Path, truth: pandas.Series, *options: str, cache: Path, source: Path | None) -> dict:
    out = run.parent / "counts.csv"
    row = timed("count", run, task / "pool", "--out", out, *options, cache=cache, source=source)
    scores = count_scores(pandas.read_csv(out, dtype={"class": str}), truth, truth.unique())
    return row | {name: scores[name] for name in ("error", "hold", "width")}


def measure(task: Path, truth: pandas.Series, source: Path | None) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        run, cache = Path(folder, "run"), Path(folder, "cache")
        fit = timed("fit", task / "labeled", "--unlabeled", task / "pool", "--out", run, cache=cache, source=source)
        row = {"fit": fit, "count": count(run, task, truth, cache=cache, source=source)}
        if not source:
            row["sampled"] = count(run, task, truth, "--time-limit", "1m", cache=Path(folder, "empty"), source=None)
        plan = json.loads((run / "run.json").read_text())["plan"]
    return row | {"backbone": f"{plan['model'].split('_')[1]} {plan['img_size']}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--released", type=Path, required=True, help="the other checkout's src")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--set", choices=LONG_TAILS, default="fashion")
    parser.add_argument("--images", type=int, default=40_000)
    parser.add_argument("--seed", type=int, default=27)
    args, seconds = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        truth = write_large_task(args.data, args.set, Path(folder), args.seed, args.images)
        for name, source in (("today", None), ("released", args.released)):
            row = measure(Path(folder), truth, source)
            seconds.append(row["fit"]["seconds"] + row["count"]["seconds"])
            print(name, json.dumps(row, default=float), flush=True)
    print(f"Today's is {seconds[1] / seconds[0]:.2f} times as fast.")


if __name__ == "__main__":
    main()

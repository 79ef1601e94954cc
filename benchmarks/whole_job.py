"""A practitioner's whole job through the command, beside another checkout's: `fit` from an empty cache, then `count`.

python benchmarks/whole_job.py --released SRC

The weights must have been downloaded already.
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


def measure(task: Path, truth: pandas.Series, source: Path | None) -> dict[str, float]:
    row = {}
    with tempfile.TemporaryDirectory() as folder:
        run, counts = Path(folder, "run"), Path(folder, "counts.csv")
        os.environ["TAILWISE_CACHE"] = str(Path(folder, "cache"))
        for command in (
            ("fit", task / "labeled", "--unlabeled", task / "pool", "--out", run),
            ("count", run, task / "pool", "--out", counts),
        ):
            start = time.monotonic()
            _, memory = python("-m", "tailwise", *command, source=source)
            row |= {f"{command[0]} seconds": time.monotonic() - start, f"{command[0]} GiB": memory}
        scores = count_scores(pandas.read_csv(counts, dtype={"class": str}), truth, truth.unique())
        plan = json.loads((run / "run.json").read_text())["plan"]
    return row | {"count error": scores["error"], "backbone": f"{plan['model'].split('_')[1]} {plan['img_size']}"}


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
            seconds.append(row["fit seconds"] + row["count seconds"])
            print(name, json.dumps(row, default=float), flush=True)
    print(f"Today's is {seconds[1] / seconds[0]:.2f} times as fast.")


if __name__ == "__main__":
    main()

"""`count --unit burst` on the reef fish, where a burst is one fish, beside counting frames.

    python benchmarks/visits.py --data ../shared/data

Errors are total variation from the true shares of the visits.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas
import pyarrow.parquet as pq
from field_tasks import write_task

import tailwise
from tailwise.encoders.pretrained import SMALL


def measure(data, task, seed):
    truth = write_task(data, "fish", task, seed, unknown=False)
    fish = {row["image"]["bytes"]: row["group"] for row in pq.read_table(data / "fish.parquet").to_pylist()}
    pool = pandas.DataFrame({"path": truth.index, "burst": [fish[(task / path).read_bytes()] for path in truth.index]})
    pool.to_csv(task / "pool.csv", index=False)
    visits = truth.groupby(pool["burst"].to_numpy()).first().value_counts()
    model = tailwise.fit(
        task / "labeled", task / "pool", out=task / "run", mode="probe", model=SMALL, img_size=168, seed=seed
    )
    drawn = model.audit(task / "pool.csv", 200, task / "audit.csv", seed=seed)
    drawn.assign(label=truth[drawn["path"]].to_numpy()).to_csv(task / "audit.csv", index=False)
    ways = {"frames": {}, "bursts": {"unit": "burst"}, "audited": {"unit": "burst", "audit": task / "audit.csv"}}
    for name, options in ways.items():
        found = model.count(task / "pool.csv", **options).set_index("class")
        shares = visits.reindex(found.index, fill_value=0) / visits.sum()
        covered = (found["low"] - 1e-9 <= shares) & (shares <= found["high"] + 1e-9)
        figures = {"error": (found["share"] - shares).abs().sum() / 2, "intervals_cover": covered.mean()}
        yield {"seed": seed, "unit": name, **{key: round(float(value), 3) for key, value in figures.items()}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[15, 16, 17])
    options = parser.parse_args()
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            for row in measure(options.data, Path(folder), seed):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()

"""Whether what tailwise states is true: accuracy, counts, audits and accepted predictions.

    python benchmarks/field.py results.jsonl --seeds 26    # goes on where it stopped, then prints tables

Each run writes a shuffled task as class folders, with no groups, and goes through the public Python calls. The backbone
is DINOv2 small at 168 pixels, and the embedding cache carries over: the first seed takes an hour on two cores, and each
later one half of that. Fashion-MNIST is Debian's dataset-fashion-mnist.
"""

import argparse
import json
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas
from field_tasks import POOL, SETS, write_task

import tailwise
from tailwise.encoders.pretrained import SMALL

AUDIT, AUDITS, PRECISION = 200, 2, 0.95
STEPS = 560  # what the default takes on two cores


def count_scores(table: pandas.DataFrame, truth: pandas.Series, classes: np.ndarray) -> dict[str, float]:
    """Total-variation errors, the share of the intervals that hold, and half their summed width."""
    table = table.set_index("class")
    shares = truth.where(truth.isin(classes), "(other)").value_counts(normalize=True)
    table = table.reindex(table.index.union(shares.index), fill_value=0)
    shares = shares.reindex(table.index, fill_value=0)
    return {
        "error": (table["share"] - shares).abs().sum() / 2,
        "tally": (table["predicted"] / len(truth) - shares).abs().sum() / 2,
        "hold": ((table["low"] <= shares + 1e-6) & (shares <= table["high"] + 1e-6)).mean(),
        "width": (table["high"] - table["low"]).sum() / 2,
        "flagged": "(other)" in table.index and table["high"]["(other)"] > 0,
    }


def audit_scores(model: tailwise.Model, task: Path, truth: pandas.Series, seed: int) -> dict[str, float]:
    sheet, out = task / f"audit{seed}.csv", task / "predictions.csv"
    drawn = model.audit(task / "pool", AUDIT, sheet, seed=seed)
    drawn.assign(label=truth[drawn["path"]].to_numpy()).to_csv(sheet, index=False)
    counts = count_scores(model.count(task / "pool", audit=sheet), truth, model.classes_)
    shares = truth.value_counts(normalize=True)
    alone = truth.sample(AUDIT, random_state=seed).value_counts(normalize=True).reindex(shares.index, fill_value=0)
    model.predict_to_csv(task / "pool", out, audit=sheet, precision=PRECISION)
    predicted = pandas.read_csv(out, dtype={"label": str})
    right = predicted["label"].to_numpy() == truth[predicted["path"]].to_numpy()
    low, high = model.evaluate(sheet)["audit"]["accuracy_interval"]
    return {f"audit {name}": counts[name] for name in ("error", "hold", "width")} | {
        "alone": (alone - shares).abs().sum() / 2,
        "accepted": predicted["accepted"].mean(),
        "precise": not predicted["accepted"].any() or right[predicted["accepted"]].mean() >= PRECISION,
        "eval holds": low <= right.mean() <= high,
    }


def measure(name: str, seed: int, unknown: bool, data: Path, task: Path) -> dict[str, float]:
    truth = write_task(data, name, task, seed, unknown)
    options = {"model": SMALL, "img_size": 168, "steps": STEPS, "seed": seed, "set": {"probe.pool": POOL}}
    model = tailwise.fit(task / "labeled", task / "pool", out=task / "run", **options)
    row = count_scores(model.count(task / "pool"), truth, model.classes_)
    row |= pandas.DataFrame([audit_scores(model, task, truth, number) for number in range(AUDITS)]).mean().to_dict()
    if not unknown:
        stated, true = model.report(json=True)["balanced_accuracy"], model.evaluate(task / "test")["balanced_accuracy"]
        row |= {"true": true, "gap": stated["value"] - true, "holds": stated["low"] <= true <= stated["high"]}
        row["interval"] = stated["high"] - stated["low"]
    return row


def print_tables(runs: pandas.DataFrame) -> None:
    runs["abs gap"] = runs.reindex(columns=["gap"]).abs()
    for unknown, part in runs.groupby("unknown"):
        part = part.drop(columns=["seed", "unknown"]).dropna(axis=1, how="all")
        means = part.groupby("set", sort=False).mean()
        for error, over in (("error", "tally"), ("audit error", "tally"), ("audit error", "alone")):
            means[f"{error} / {over}"] = means[error] / means[over]
        means.loc["mean"] = means.mean()
        print("\nA third of the pool from unlabeled classes" if unknown else "\nShuffled pools")
        print(means.T.round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[26])
    parser.add_argument("--unknown", action="store_true", help="classes of a third of the pool lose their labels")
    args = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    args.results.touch()
    done = {(row["set"], row["seed"], row["unknown"]) for row in map(json.loads, args.results.read_text().splitlines())}
    for key in ((name, seed, args.unknown) for seed in args.seeds for name in args.sets):
        if key not in done:
            task = Path(tempfile.mkdtemp())
            row = {name: float(value) for name, value in measure(*key, args.data, task).items()}
            shutil.rmtree(task)
            with args.results.open("a") as file:
                print(json.dumps(dict(zip(("set", "seed", "unknown"), key, strict=True)) | row), file=file)
    print_tables(pandas.read_json(args.results, lines=True))


if __name__ == "__main__":
    main()

"""The list of the paper's runs to repeat, the file of their results, and the docs' table that is made from it."""

import re
from pathlib import Path

from tailwise.bench.cells import parse_cell
from tailwise.bench.paper import published_figure
from tailwise.core.files import atomic_path

ROOT = Path(__file__).resolve().parents[1]
RESULTS, PAGE = ROOT / "benchmarks" / "paper_runs.json", ROOT / "docs" / "benchmarks.md"
LIST = (
    ("cifar10-reversed", "acr"),
    ("cifar10-consistent", "acr"),
    ("cifar10-reversed", "fixmatch"),
    ("cifar10-uniform", "acr"),
)
SEED = 10  # the first on which nothing was tuned
LEAST_TOLERANCE = 1.5  # points, as some of the paper's deviations are under 0.1
_GENERATED = re.compile(r"(<!-- Written by benchmarks/paper_tables\.py -->\n).*?(<!-- End -->)", re.DOTALL)


def key_of(cell, method):
    return f"{cell.name} {method}"


def row_of(result):
    """What is kept of a finished run."""
    record, scores = result.record, ("final", "median20", "last20", "best")
    return {
        **{name: result.about[name] for name in ("seed", "recipe", "model")},
        "steps": record["summary"]["steps"],
        "top1": {rule: round(result.score(rule), 2) for rule in scores},
        "standard_head_top1": round(result.score(head="standard"), 2),
        "test_recall": [round(recall, 4) for recall in record["summary"]["test_recall"]],
        "final_tau": result.history[-1].get("tau"),
        "training_minutes": round(record["summary"]["seconds"] / 60, 1),
        "precision": result.precision,
        "data": record["data"]["data"],
        **{name: record["environment"][name] for name in ("device", "torch", "tailwise")},
    }


def verdict(top1, method, published):
    """The paper's baselines are medians of the last 20 evaluations. It does not say what its own figures are."""
    difference = round(top1["final" if method == "acr" else "median20"] - published.top1, 2)
    reproduced = abs(difference) <= max(LEAST_TOLERANCE, 2 * published.std)
    return f"{'yes' if reproduced else 'no'}, {difference:+.2f}"


def table(results):
    lines = [
        "| Run | Paper | Final | Median of the last 20 | Best on test | Reproduced | Trained on |",
        "|---" * 7 + "|",
    ]
    for name, method in LIST:
        cell, measured = parse_cell(name), ["", "", "", "not run yet", ""]
        published = published_figure(cell, method)
        if row := results["runs"].get(key_of(cell, method)):
            scores = [f"{row['top1'][rule]:.1f}" for rule in ("final", "median20", "best")]
            measured = [*scores, verdict(row["top1"], method, published), f"{row['device']}, torch {row['torch']}"]
        paper = f"{published.top1:.1f} ± {published.std:.2f}"
        lines.append(f"| {' | '.join([f'`{method}`, {cell.pool}', paper, *measured])} |")
    timings = [
        describe_timing(name, notes["timing"]) for name, notes in results["machines"].items() if "timing" in notes
    ]
    untried = "**This command has not run on a GPU yet.** It was tried on a processor, at a toy length."
    return "\n".join([*lines, *(f"\n{line}" for line in (timings if results["machines"] else [untried])), ""])


def describe_timing(machine, timing):
    return (
        f"On {machine}, a step of each of two runs took {1000 * timing['apart']:.2f} ms one after the other, "
        f"and {1000 * timing['together']:.2f} ms on two streams."
    )


def with_table(page_text, results):
    return _GENERATED.sub(lambda found: f"{found[1]}\n{table(results)}\n{found[2]}", page_text)


def write_page(results):
    text = with_table(PAGE.read_text(encoding="utf-8"), results)
    with atomic_path(PAGE) as partial:
        partial.write_text(text, encoding="utf-8")

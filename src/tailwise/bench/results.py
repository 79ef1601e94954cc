"""Reading run folders back. It needs their JSON files alone."""

import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tailwise.bench.cells import Cell, parse_cell
from tailwise.core.errors import UserError
from tailwise.core.files import read_json
from tailwise.core.run_files import FAILURE, METRICS, RECORD, RECORD_VERSION, read_history
from tailwise.core.stored import reading, require_version

LAST = 20  # evaluations
RULES = {"final": "final", "last20": "mean of the last 20", "best": "best on test (optimistic)"}
ALL_RULES = RULES | {"median20": "median of the last 20"}  # the last would make the listing too wide
METRIC_NAMES = {"top1": "top-1", "recall": "mean recall"}
EARLIER_SETTINGS = {"augment.padding": "reflect", "acr.paced": False}  # of the runs from before there was a choice
HEADS = {
    "final": "each method's final head",
    "standard": "the standard head",
    "posthoc": "the standard head with post-hoc logit adjustment",
}


@dataclass(frozen=True, eq=False)
class Result:
    path: Path
    record: dict[str, Any]

    @property
    def about(self) -> dict[str, Any]:
        return self.record["bench"]

    @cached_property
    def cell(self) -> Cell:
        return parse_cell(self.about["cell"])

    @property
    def method(self) -> str:
        return self.about["method"]

    @property
    def finished(self) -> bool:
        return self.record["finished"]

    @property
    def scored_on(self) -> str:
        return self.about.get("scored_on", "test")

    @property
    def is_imbalanced(self) -> bool:
        """Whether its test images are. Records of 0.1.0 do not count them."""
        return len(set(self.record.get("summary", {}).get("test_counts", ()))) > 1 or self.cell.dataset == "imagenet127"

    @property
    def precisions(self) -> list[str]:
        """Two if it was resumed in another, and none if a record of 0.1.0 left the choice to the device."""
        asked = self.record["settings"].get("engine.precision", "auto")
        return self.record.get("precisions", [asked] if asked != "auto" and self.about["mode"] == "scratch" else [])

    @property
    def precision(self) -> str:
        return " and ".join(self.precisions) or "an unrecorded precision"

    @cached_property
    def failure(self) -> str | None:
        return read_json(self.path / FAILURE)["error"] if (self.path / FAILURE).exists() and not self.finished else None

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        return read_history(self.path)

    @cached_property
    def evaluations(self) -> list[dict[str, Any]]:
        if not (found := [entry for entry in self.history if "final_top1" in entry]):
            raise UserError(f"{self.path / METRICS} holds no evaluation. Run it again with --fresh.")
        return found

    def score(self, rule: str = "final", metric: str = "top1", head: str = "final") -> float:
        """In percent."""
        values = [100 * entry[f"{head}_{metric}"] for entry in self.evaluations]
        mean, median = statistics.fmean(values[-LAST:]), statistics.median(values[-LAST:])
        return {"final": values[-1], "last20": mean, "median20": median, "best": max(values)}[rule]


def metrics_of(results: Iterable[Result]) -> list[str]:
    """The one to lead with comes first. On an imbalanced test set, top-1 rewards leaning towards the large classes."""
    return ["recall", "top1"] if any(result.is_imbalanced for result in results) else ["top1", "recall"]


def find_results(folders: Sequence[Path]) -> dict[str, list[Result]]:
    """Every benchmark run under the folders, by protocol, and by precision where a protocol has several."""
    paths = {
        Path(place, RECORD).resolve() for folder in folders for place, _, names in os.walk(folder) if RECORD in names
    }
    protocols: dict[str, list[Result]] = {}
    for path in sorted(paths):
        with reading(path, "Remove that run's folder, and run it again."):
            record = read_json(path)
        if isinstance(record, dict) and "bench" in record:  # others come from `fit`
            require_version(path, record["version"], RECORD_VERSION)
            protocols.setdefault(record["bench"]["protocol"], []).append(Result(path.parent, record))
    if not protocols:
        raise UserError(f"There are no runs of `tailwise bench run` under {', '.join(map(str, folders))}.")
    tables = {
        name: same for title, results in protocols.items() for name, same in _by_precision(title, results).items()
    }
    for results in tables.values():
        _require_comparable(results)
    return tables


def _by_precision(title: str, results: list[Result]) -> dict[str, list[Result]]:
    if len({result.precision for result in results if result.precisions}) < 2:
        return {title: results}
    tables: dict[str, list[Result]] = {}
    for result in results:
        tables.setdefault(f"{title}; in {result.precision}", []).append(result)
    return tables


def _require_comparable(results: list[Result]) -> None:
    """One protocol's name can still hide other data, an edited plugin or changed defaults."""
    firsts: dict[tuple[Any, ...], Result] = {}
    for result in results:
        by_cell, by_row = (result.cell,), (result.cell, result.method)
        if (twin := firsts.setdefault((*by_row, result.about["seed"]), result)) is not result:
            raise UserError(f"{twin.path} and {result.path} are the same run, which would count twice. Leave one out.")
        for key, section in ((by_cell, "data"), (by_row, "settings")):
            first = firsts.setdefault(key, result)
            ours, theirs = (EARLIER_SETTINGS | each.record[section] for each in (result, first))
            for name in sorted(ours.keys() & theirs.keys()):  # releases add and retire some
                if ours[name] != theirs[name] and not name.startswith("engine."):
                    raise UserError(
                        f"Two runs cannot share a table, as {name} differs: {theirs[name]} in {first.path}, and "
                        f"{ours[name]} in {result.path}. Leave one out, or run it again with --fresh."
                    )

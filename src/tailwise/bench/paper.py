"""The ACR paper's tables as data, and the names of methods and of groups of cells."""

import csv
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from tailwise.bench.cells import Cell, parse_cell
from tailwise.core.ablations import ABLATIONS, short_name
from tailwise.core.errors import UserError

SWEEP_RATIOS = (100, 80, 60, 40, 20, 1, 1 / 20, 1 / 40, 1 / 60, 1 / 80, 1 / 100)
SWEEP_METHODS = ("fixmatch+la+daso", "acr")  # Figure 3 gives DASO logit adjustment
_DATASETS = {"CIFAR10-LT": "cifar10", "CIFAR100-LT": "cifar100", "STL10-LT": "stl10", "ImageNet-127": "imagenet127"}


class Published(NamedTuple):
    table: int
    cell: Cell
    method: str
    top1: float
    std: float | None


@cache
def published() -> list[Published]:
    text = files("tailwise.bench").joinpath("paper_results.csv").read_text(encoding="utf-8")
    return [
        Published(int(row["table"]), _cell(row), _method(row), float(row["top1"]), float(row["std"] or 0) or None)
        for row in csv.DictReader(text.splitlines())
    ]


def _cell(row: dict[str, str]) -> Cell:
    labeled = f"-n{row['n1']}{'-m' * bool(row['m1'])}{row['m1']}-r{row['gamma_l']}" if row["n1"] else ""
    pool = f"-u{row['gamma_u']}" if row["m1"] else ""
    return parse_cell(f"{_DATASETS[row['dataset']]}{labeled}{pool}-{row['resolution']}px")


def _method(row: dict[str, str]) -> str:
    if row["table"] == "4":  # CReST's own code has only the post-hoc form
        return row["method"].lower().replace("+la", "+posthoc")
    return short_name(row["method"])


def published_figure(cell: Cell, method: str) -> Published | None:
    return next((entry for entry in published() if entry.cell == cell and entry.method == method), None)


def paper_methods() -> list[str]:
    """The rows of Tables 1 to 4, with ACR last."""
    names = dict.fromkeys(entry.method for entry in published() if entry.table < 5)
    return sorted(names, key=lambda name: name == "acr")


@cache
def groups() -> dict[str, dict[Cell, list[str]]]:
    """Named sets of cells, each with the methods that the paper runs on it."""
    found: dict[str, dict[Cell, list[str]]] = {}
    for entry in published():
        found.setdefault(f"table{entry.table}", {}).setdefault(entry.cell, []).append(entry.method)
    base = parse_cell("cifar10")
    return found | {"sweep": {base.with_pool("consistent", ratio): list(SWEEP_METHODS) for ratio in SWEEP_RATIOS}}


def select(cells: Sequence[str], methods: Sequence[str] = ()) -> list[tuple[Cell, str]]:
    """The pairs to run. With no methods named, each cell gets those that the paper has for it, or else ACR."""
    chosen = expand(methods)
    pairs = []
    for word in cells:
        if word in groups():
            defaults = groups()[word]
        else:
            cell = parse_cell(word)
            defaults = {cell: [e.method for e in published() if e.cell == cell and e.table < 5] or ["acr"]}
        pairs += [(cell, method) for cell in defaults for method in chosen or defaults[cell]]
    if not pairs:
        raise UserError("Name a cell or a table, such as cifar10-reversed or table1. `tailwise bench list` has them.")
    return list(dict.fromkeys(pairs))


def expand(methods: Sequence[str], known: Collection[str] = ()) -> list[str]:
    """The methods that names and groups stand for. `known` names stand as they are, so a table needs no plugin."""
    named = {"paper": paper_methods, "ablations": ABLATIONS.keys, "all": lambda: known or every_method()}
    words = (word.strip() for text in methods for word in text.split(",") if word.strip())
    found: list[str] = []
    for word in words:
        found += named[word]() if word in named else [word if word in known else canonical(word)]
    return found


def every_method() -> list[str]:
    """The paper's rows, then each registered method that none of them holds."""
    from tailwise.methods.registry import registered

    covered = set().union(*map(_parts, paper_methods()))
    return [*paper_methods(), *(canonical(name) for name in registered() if name not in covered)]


def canonical(method: str) -> str:
    """One spelling for each combination: the paper's where it has one, so `daso+la` is `fixmatch+la+daso`."""
    from tailwise.methods.registry import SUPERVISED, TAILWIND, resolve

    if (short := short_name(method)) in (*ABLATIONS, TAILWIND):
        return short
    parts = resolve(method)
    names = {part.name for part in parts}
    for name in paper_methods():
        if _parts(name) == names:
            return name
    named = sorted(names - {name for part in parts for name in part.requires}, key=lambda n: (n != "fixmatch", n))
    return "+".join([SUPERVISED] * (not any(part.uses_pool for part in parts)) + named)


def _parts(method: str) -> set[str]:
    from tailwise.methods.registry import resolve

    return {part.name for part in resolve(method)}

"""Measured figures beside published ones, as Markdown, LaTeX or CSV. Each protocol gets a table of its own."""

import re
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from tailwise.bench.cells import Cell
from tailwise.bench.paper import expand, paper_methods, published_figure, select
from tailwise.bench.results import ALL_RULES, HEADS, LAST, METRIC_NAMES, RULES, Result, metrics_of
from tailwise.core.ablations import ABLATIONS
from tailwise.core.errors import UserError
from tailwise.data.sheets import csv_line
from tailwise.data.splits import SHAPES

_LATEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$", "|": "$|$"}
_LATEX |= {"±": r"$\pm$", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "–": "--"} | {c: f"\\{c}" for c in "&%$#_{}"}
_NUMBER = re.compile(r"-?\d*\.?\d+(e-?\d+)?")


@dataclass(frozen=True, kw_only=True)
class View:
    """Which figure a grid shows. With no rule there is a row for each cell and method, with all of them."""

    rule: str | None = None
    metric: str | None = None  # None: mean recall if a test set is imbalanced, and otherwise top-1
    head: str = "final"
    published: bool = True

    def __post_init__(self) -> None:
        _require_choice("--grid", self.rule or "final", ALL_RULES)
        _require_choice("--metric", self.metric or "top1", METRIC_NAMES)
        _require_choice("--head", self.head, HEADS)

    def of(self, runs: Sequence[Result]) -> "View":
        """Figures from validation images stand beside no published one."""
        is_test = runs[0].scored_on == "test"
        return replace(self, metric=self.metric or metrics_of(runs)[0], published=self.published and is_test)


class ResultsTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


Groups = dict[tuple[Cell, str], list[Result]]


def render(protocols: dict[str, list[Result]], form: str, view: View) -> str:
    _require_choice("--format", form, ("markdown", "latex", "csv"))
    if form == "csv":
        return _csv(protocols, view)
    build, write = _grid if view.rule else _listing, _markdown if form == "markdown" else _latex
    return "\n".join(write(build(title, grouped(results), view.of(results))) for title, results in protocols.items())


def _require_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")


def narrowed(
    protocols: dict[str, list[Result]], cells: Sequence[str], methods: Sequence[str]
) -> dict[str, list[Result]]:
    """The runs of the named cells or tables, and of the named methods. Naming none keeps all."""
    wanted_cells = {cell for cell, _ in select(cells)} if cells else None
    wanted_methods = set(expand(methods, {run.method.split()[0] for runs in protocols.values() for run in runs}))

    def keep(run: Result) -> bool:
        return (not wanted_cells or run.cell in wanted_cells) and (
            not methods or run.method.split()[0] in wanted_methods
        )

    if not (kept := {title: chosen for title, runs in protocols.items() if (chosen := list(filter(keep, runs)))}):
        raise UserError("There are no runs of those cells and methods.")
    return kept


def cell_order(cell: Cell) -> tuple[object, ...]:
    return cell.dataset, cell.size, cell.ratio, cell.n1, SHAPES.index(cell.pool), -(cell.gamma_u or 0), cell


def method_order(method: str) -> tuple[object, ...]:
    """The paper's order, and then that of the numbers in a row's settings."""
    known, (name, *settings) = [*paper_methods(), *ABLATIONS], method.split()
    pairs = (setting.partition("=") for setting in settings)
    values = [(key, float(value) if _NUMBER.fullmatch(value) else 0, value) for key, _, value in pairs]
    return known.index(name) if name in known else len(known), name, values


def grouped(results: Sequence[Result]) -> Groups:
    groups: Groups = {}
    for result in sorted(results, key=lambda r: (cell_order(r.cell), method_order(r.method), r.about["seed"])):
        groups.setdefault((result.cell, result.method), []).append(result)
    return groups


def spread(runs: Sequence[Result], rule: str, metric: str, head: str) -> tuple[float | None, float | None]:
    """The mean of the finished runs, and their sample standard deviation."""
    values = [run.score(rule, metric, head) for run in runs if run.finished]
    return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def _figure(mean: float | None, deviation: float | None) -> str:
    return "–" if mean is None else f"{mean:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def _published(cell: Cell, method: str, deviation: bool = True) -> str:
    if not (entry := published_figure(cell, method)):
        return ""
    return _figure(entry.top1, entry.std if deviation else None) + _marks(cell, method)


def _marks(cell: Cell, method: str) -> str:
    """The footnotes of a published figure."""
    wide = cell.dataset == "cifar100" and method.startswith("acr")
    other_metric = cell.dataset == "imagenet127" and method != "acr"
    return "†" * wide + "‡" * other_metric


def _count(runs: Sequence[Result]) -> str:
    done = sum(run.finished for run in runs)
    return str(done) if done == len(runs) else f"{done} of {len(runs)}"


def _heading(groups: Groups, metric: str, rule: str) -> str:
    (run, *_), *_ = groups.values()
    return f"{METRIC_NAMES[metric]}, {ALL_RULES[rule].replace('test', run.scored_on)}"


def _listing(title: str, groups: Groups, view: View) -> ResultsTable:
    figures = list(product(sorted(METRIC_NAMES, key=lambda metric: metric != view.metric), RULES))
    header = ["cell", "method", "recipe", "runs", *(_heading(groups, *figure) for figure in figures)]
    rows = [
        [cell.name, method, "{recipe}, {model}".format(**runs[0].about), _count(runs)]
        + [_figure(*spread(runs, rule, metric, view.head)) for metric, rule in figures]
        + [_published(cell, method)] * view.published
        for (cell, method), runs in groups.items()
    ]
    return ResultsTable(title, header + ["published"] * view.published, rows, _notes(groups, view))


def _grid(title: str, groups: Groups, view: View) -> ResultsTable:
    rule, metric = str(view.rule), str(view.metric)
    cells, usual = list(dict.fromkeys(cell for cell, _ in groups)), max(map(len, groups.values()))

    def entry(cell: Cell, method: str) -> str:
        runs = groups.get((cell, method), [])
        count = f" ({_count(runs)} run{'s' * (len(runs) > 1)})" if runs and _count(runs) != str(usual) else ""
        beside = _published(cell, method, deviation=False) if view.published else ""
        return _figure(*spread(runs, rule, metric, view.head)) + count + f" [{beside}]" * bool(beside)

    methods = sorted({method for _, method in groups}, key=method_order)
    rows = [[method, *(entry(cell, method) for cell in cells)] for method in methods]
    shown = _heading(groups, metric, rule).capitalize()
    notes = [f"{shown}; {usual} run{'s' * (usual > 1)} each unless stated.", *_notes(groups, view)]
    recipes: dict[str, dict[str, None]] = {}
    for (cell, method), runs in groups.items():
        recipes.setdefault("{recipe}, {model}".format(**runs[0].about), {})[f"{method} on {cell.name}"] = None
    if len(recipes) > 1:
        usual_recipe, *others = sorted(recipes, key=lambda recipe: -len(recipes[recipe]))
        notes += [f"Recipe: {usual_recipe}, except as follows.", *(f"{r}: {', '.join(recipes[r])}." for r in others)]
    return ResultsTable(title, ["method", *(cell.name for cell in cells)], rows, notes)


def _notes(groups: Groups, view: View) -> list[str]:
    runs = [run for each in groups.values() for run in each]
    seeds = ", ".join(map(str, sorted({run.about["seed"] for run in runs})))
    devices = ", ".join(sorted({f"{run.record['environment']['device']} in {run.precision}" for run in runs}))
    notes = [
        f"Percent on the {runs[0].scored_on} set, from the weight average and {HEADS[view.head]}: "
        f"mean ± sample standard deviation. Seeds {seeds}; trained on {devices}."
    ]
    if any(run.is_imbalanced for run in runs):
        notes.append(
            "The classes are not equally common there, so top-1 favours the large ones and mean recall does not."
        )
    counts = [len(run.evaluations) for run in runs if run.finished]
    if view.rule in (None, "last20", "median20") and counts and min(counts) < 10 * LAST:
        notes.append(
            f"Runs have as few as {min(counts)} evaluations, so the last {LAST} reach back into early training."
        )
    shown = [entry for key in groups if view.published and (entry := published_figure(*key))]
    if shown:
        other = " The measured ones use pretrained features." * (runs[0].about["mode"] != "scratch")
        where = "In brackets" if view.rule else "Published"
        notes.append(f"{where}: the ACR paper's top-1, after 250,000 steps from scratch.{other}")
    if view.rule != "median20" and any(entry.table < 3 and entry.method != "acr" for entry in shown):
        notes.append(f"The baselines of its Tables 1 and 2 are medians of the last {LAST}, as --grid median20 gives.")
    notes += ["CPE never trains the standard head."] * (view.head != "final" and any("cpe" in key[1] for key in groups))
    marks = "".join(_marks(entry.cell, entry.method) for entry in shown)
    notes += ["† From WRN-28-8; the paper's baselines use WRN-28-2."] * ("†" in marks)
    notes += ["‡ Printed as top-1, but probably mean recall."] * ("‡" in marks)
    for run in runs:
        if not run.finished:
            state = f"failed: {' '.join(run.failure.split())[:300]}" if run.failure else "is unfinished."
            notes.append(f"{run.cell.name}, {run.method}, seed {run.about['seed']} {state}")
    return notes


def _markdown(table: ResultsTable) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\|*<`])", r"\\\1", text)

    lines = [table.header, ["---"] * len(table.header), *table.rows]
    body = [f"| {' | '.join(map(escaped, line))} |" for line in lines]
    return "\n".join([f"**{escaped(table.title)}**", "", *body, "", *(f"- {escaped(n)}" for n in table.notes), ""])


def _latex(table: ResultsTable) -> str:
    """Needs the booktabs package."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(escaped, line)) + r" \\" for line in (table.header, *table.rows))
    caption = escaped(" ".join([f"{table.title}.", *table.notes]))
    start = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
    ]
    return "\n".join(
        [*start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )


def _csv(protocols: dict[str, list[Result]], view: View) -> str:
    rows = [
        _csv_row(key, runs, view.of(runs)) for results in protocols.values() for key, runs in grouped(results).items()
    ]
    return b"".join([csv_line(rows[0].keys()), *(csv_line(row.values()) for row in rows)]).decode()


def _csv_row(key: tuple[Cell, str], runs: list[Result], view: View) -> dict[str, object]:
    def figures(rules: Iterable[str]) -> dict[str, object]:
        return {
            f"{metric}_{rule.replace('best', 'best_on_test')}{end}": value
            for metric, rule in product(METRIC_NAMES, rules)
            for end, value in zip(("", "_std"), spread(runs, rule, metric, view.head), strict=True)
        }

    seeds: dict[str, list[str]] = {"seeds": [], "failed_seeds": [], "unfinished_seeds": []}
    for run in runs:
        state = "seeds" if run.finished else "failed_seeds" if run.failure else "unfinished_seeds"
        seeds[state].append(str(run.about["seed"]))
    entry = published_figure(*key) if view.published else None
    return {
        **{name: runs[0].about[name] for name in ("protocol", "cell", "method", "recipe", "model")},
        "head": view.head,
        "runs": len(seeds["seeds"]),
        **{state: " ".join(numbers) for state, numbers in seeds.items()},
        **figures(RULES),
        "published": entry and entry.top1,
        "published_std": entry and entry.std,
        **figures(["median20"]),
        "precision": ", ".join(sorted({run.precision for run in runs})),
        "scored_on": runs[0].scored_on,
        "notes": " ".join(_notes({key: runs}, replace(view, rule=None))),
    }

"""The ACR paper's Figures 1, 3, 4 and 5, from run folders."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tailwise.bench.cells import Cell
from tailwise.bench.paper import SWEEP_METHODS, expand
from tailwise.bench.results import METRIC_NAMES, Result, metrics_of
from tailwise.bench.table import Groups, grouped, spread
from tailwise.core.errors import UserError
from tailwise.core.outputs import claim
from tailwise.core.progress import log
from tailwise.core.run_files import TEST_FEATURES

METHODS = ("fixmatch", "fixmatch+daso", "acr")
ANCHORS = ("consistent", "uniform", "reversed")
MOST_BARS = 10  # more classes are averaged in groups
LEAST_RATIOS = 3
_POINTS: dict[str, Any] = {"marker": "o", "markersize": 4, "capsize": 3, "elinewidth": 0.8}
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")  # told apart with any colour vision


def draw_all(
    protocols: dict[str, list[Result]], out: Path, form: str, methods: Sequence[str], baseline: str, *, force: bool
) -> Iterator[Path]:
    """One set of figures for each protocol and labeled set. A figure that lacks its runs is named, and left out."""
    if form not in ("png", "pdf", "svg"):
        raise UserError(f"--format must be png, pdf or svg, not {form!r}.")
    if out.exists() and not out.is_dir():
        raise UserError(f"--out {out} is a file. Name a folder.")
    present = {result.method for results in protocols.values() for result in results}
    methods, (baseline, *_) = expand(methods, present), expand([baseline], {*present, *METHODS}) or [""]
    if unknown := sorted(set(methods) - present):
        raise UserError(f"There are no runs of {unknown[0]}. The methods here: {', '.join(sorted(present))}.")
    swept = methods or list(dict.fromkeys([*METHODS, *SWEEP_METHODS]))
    methods, drawn, planned = methods or METHODS, False, []
    kinds = (
        (
            "1-pseudo-labels",
            f"{baseline} and another method",
            partial(pseudo_label_gains, methods=methods, baseline=baseline),
        ),
        (
            "3-pool-ratio",
            f"{LEAST_RATIOS} pool ratios, as `bench run sweep` has",
            partial(pool_ratios, methods=swept),
        ),
        ("4-distances", "acr", partial(distances)),
        ("5-tsne", f"one of {', '.join(methods)}, with its {TEST_FEATURES}", partial(embeddings, methods=methods)),
    )
    for number, (title, results) in enumerate(protocols.items(), 1):
        families: dict[Cell, Groups] = {}
        for (cell, method), runs in grouped([result for result in results if result.finished]).items():
            family = replace(cell, pool="consistent", pool_ratio=cell.ratio, missing=0, unknown=0)
            families.setdefault(family, {})[cell, method] = runs
        for family, groups in families.items():
            name = family.name.replace("-consistent", "")
            for kind, needs, draw in kinds:
                path = out / f"figure{kind}-{name}{f'-protocol{number}' * (len(protocols) > 1)}.{form}"
                lack = f"No figure {kind} for {name}: it needs runs of {needs}."
                planned.append((claim(path, "bench figures", force=force), draw, groups, f"{name}. {title}.", lack))
    for output, draw, groups, caption, lack in planned:
        if (figure := draw(groups)) is None:
            log.info("%s", lack)
            continue
        caption = textwrap.fill(caption, int(15 * figure.get_figwidth()))
        figure.suptitle(caption, fontsize=8, color="#555555", parse_math=False)
        content = io.BytesIO()
        figure.savefig(content, format=form, dpi=110)
        output.write(content.getvalue())
        drawn = True
        yield output.path
    if not drawn:
        raise UserError("These runs make none of the figures. Name their methods with --method, or run acr.")


def pseudo_label_gains(groups: Groups, methods: Sequence[str], baseline: str) -> Figure | None:
    """Figure 1: the F1 of each class's pseudo-labels at the end of training, over the baseline's on the same seeds."""

    def f1(cell: Cell, method: str) -> dict[int, np.ndarray]:
        summaries = {run.about["seed"]: run.record["summary"] for run in groups.get((cell, method), [])}
        return {
            seed: 100 * np.array(summary["pseudo_labels"]["f1"])[_by_rank(summary)]
            for seed, summary in summaries.items()
            if "pseudo_labels" in summary
        }

    gains: dict[Cell, dict[str, np.ndarray]] = {}
    for cell in _panel_cells(groups):
        base = f1(cell, baseline)
        for method in methods:
            if method != baseline and (own := [f - base[seed] for seed, f in f1(cell, method).items() if seed in base]):
                gains.setdefault(cell, {})[method] = np.mean(own, axis=0)
    if not gains:
        return None
    figure, axes = _panels(1, len(gains), sharey=True)
    for axis, (cell, by_method) in zip(axes[0], gains.items(), strict=True):
        for index, (method, gain) in enumerate(by_method.items()):
            bins, width = np.array_split(np.arange(len(gain)), min(len(gain), MOST_BARS)), 0.8 / len(by_method)
            places = np.arange(len(bins)) + (index + 0.5) * width - 0.4
            axis.bar(
                places, [gain[ranks].mean() for ranks in bins], width, label=method, color=_colour(methods, method)
            )
            axis.set_xticks(range(len(bins)), [f"{ranks[0] + 1}{'+' * (len(ranks) > 1)}" for ranks in bins])
        axis.axhline(0, color="black", linewidth=0.8)
        axis.set(title=_pool_title(cell), xlabel="class, from most to fewest labels")
    axes[0, 0].set_ylabel(f"pseudo-label F1, points over {baseline}")
    axes[0, 0].legend(frameon=False)
    return figure


def pool_ratios(groups: Groups, methods: Sequence[str]) -> Figure | None:
    """Figure 3: accuracy as the pool goes from the labeled set's shape to its reverse."""
    swept = {key: runs for key, runs in groups.items() if key[0].gamma_u and not (key[0].missing or key[0].unknown)}
    ratios = sorted({cell.gamma_u or 0 for cell, method in swept if method in methods}, reverse=True)
    if len(ratios) < LEAST_RATIOS:
        return None
    figure, axes = _panels(1, 1, width=7)
    axis, (metric, _) = axes[0, 0], metrics_of(run for runs in swept.values() for run in runs)
    for method in methods:
        if points := {cell.gamma_u or 0: runs for (cell, its), runs in swept.items() if its == method}:
            mean, deviation = np.array([spread(points.get(r, []), "final", metric, "final") for r in ratios], float).T
            axis.errorbar(range(len(ratios)), mean, deviation, label=method, color=_colour(methods, method), **_POINTS)
    axis.set_xticks(range(len(ratios)), [f"{ratio:g}" if ratio >= 1 else f"1/{1 / ratio:g}" for ratio in ratios])
    axis.set(
        xlabel="the pool's imbalance ratio (under 1: reversed)",
        ylabel=f"final {METRIC_NAMES[metric]}, % (mean ± deviation)",
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def distances(groups: Groups) -> Figure | None:
    """Figure 4: how far ACR's estimate of the pool is from each anchor, and the τ(t) that follows. A line a seed."""
    cells = [cell for cell in _panel_cells(groups) if (cell, "acr") in groups]
    if not cells:
        return None
    figure, axes = _panels(2, len(cells), height=2.4, sharex=True, sharey="row")
    for (above, below), cell in zip(axes.T, cells, strict=True):
        for run in groups[cell, "acr"]:
            steps, apart, tau = ([entry[key] for entry in run.history] for key in ("step", "distances", "tau"))
            for anchor, values, colour in zip(ANCHORS, np.transpose(apart), _COLOURS, strict=False):
                above.plot(steps, values, color=colour, label=f"to {anchor}" if run is groups[cell, "acr"][0] else None)
            below.plot(steps, tau, color="black", linewidth=1)
        above.set_title(_pool_title(cell))
        below.set_xlabel("step")
        below.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes[0, 0].set(ylabel="symmetric KL distance", ylim=(0, None))
    axes[1, 0].set(ylabel="τ(t)", ylim=(0, None))
    axes[0, len(cells) // 2].legend(frameon=False)
    return figure


def embeddings(groups: Groups, methods: Sequence[str]) -> Figure | None:
    """Figure 5: t-SNE of the first seed's test features, or logits on a frozen backbone, coloured by true class."""
    runs = {key: each[0] for key, each in groups.items() if (each[0].path / TEST_FEATURES).exists()}
    cells = [cell for cell in _panel_cells(groups) if any((cell, method) in runs for method in methods)]
    cells = [cell for cell in cells if not cell.matched] or cells  # as in the paper
    methods = [method for method in methods if any((cell, method) in runs for cell in cells)]
    if not cells:
        return None
    from sklearn.manifold import TSNE

    figure, axes = _panels(len(cells), len(methods), width=3.2, height=3)
    for (row, column), axis in np.ndenumerate(axes):
        axis.set_axis_off()
        if run := runs.get((cells[row], methods[column])):
            with np.load(run.path / TEST_FEATURES) as saved:
                features, labels = saved["features"], saved["labels"]
            points = TSNE(perplexity=min(30, len(labels) / 4), max_iter=500, random_state=0).fit_transform(features)
            order = _by_rank(run.record["summary"])
            colours = colormaps["tab10" if len(order) <= 10 else "viridis"].resampled(max(len(order), 10))
            for rank, label in enumerate(order):
                name = run.record["summary"]["classes"][label].replace("$", r"\$")
                axis.scatter(
                    *points[labels == label].T, s=4, linewidths=0, color=colours(rank), label=f"{rank + 1} {name}"
                )
            score = run.score(metric=metrics_of([run])[0])
            axis.set_title(f"{methods[column]}, {_pool_title(cells[row])}: {score:.1f}%", fontsize=9)
            shown = "logits" if run.about["mode"] == "probe" else "features"
            handles = axis.get_legend_handles_labels()
    if len(order) <= 10:
        figure.legend(
            *handles,
            title=f"t-SNE of test {shown}, by class",
            loc="outside lower center",
            ncols=min(5, 2 * len(methods)),
            markerscale=4,
            frameon=False,
        )
    else:
        figure.supxlabel(f"t-SNE of test {shown}. Darker classes have more labels.", fontsize=9)
    return figure


def _panel_cells(groups: Groups) -> list[Cell]:
    """The sweep's in-between ratios get no panel of their own."""
    cells = list(dict.fromkeys(cell for cell, _ in groups))
    return [cell for cell in cells if cell.pool == "uniform" or math.isclose(cell.pool_ratio, cell.ratio)] or cells


def _panels(rows: int, columns: int, width: float = 3.6, height: float = 3.4, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure((max(width * columns, 5), height * rows + 0.4), layout="constrained")
    axes: Any = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _by_rank(summary: dict[str, Any]) -> np.ndarray:
    return np.argsort(-np.array(summary["labeled_counts"]), kind="stable")


def _colour(methods: Sequence[str], method: str) -> str:
    return _COLOURS[methods.index(method) % len(_COLOURS)]


def _pool_title(cell: Cell) -> str:
    return f"{cell.name.partition(f'-r{cell.ratio:g}-')[2]} pool" if cell.m1 else cell.name

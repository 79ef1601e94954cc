"""`tailwise bench`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli.shared import Force
from tailwise.core.errors import TrainingError, UserError

RUNS = Path("bench-runs")
Folders = Annotated[list[Path] | None, typer.Argument(help=f"Folders of runs, searched recursively. Default: {RUNS}.")]
_FORMATS = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


def register(app: typer.Typer) -> None:
    bench = typer.Typer(no_args_is_help=True, help="Run the paper's experiments, and make its tables and figures.")
    for name, command in (("list", list_cells), ("run", run), ("table", table), ("figures", figures)):
        bench.command(name)(command)
    app.add_typer(bench, name="bench")


def list_cells(
    names: Annotated[list[str] | None, typer.Argument(help="Tables or cells. Default: all of the paper's.")] = None,
) -> None:
    """Show the cells, each with its methods and their published top-1."""
    from tailwise.bench.paper import groups, published_figure, select

    for name in names or groups():
        typer.echo(name)
        last = None
        for cell, method in select([name]):
            if cell != last:
                typer.echo(f"  {cell.name}")
            entry, last = published_figure(cell, method), cell
            figure = "" if not entry else f"{entry.top1:.1f}" + (f" +/- {entry.std:.2f}" if entry.std else "")
            typer.echo(f"    {method:28}{figure}".rstrip())


def run(
    cells: Annotated[list[str], typer.Argument(help="Cells such as cifar10-reversed, or table1 to table5, or sweep.")],
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", help="Names with commas, or all, paper, ablations. Default: the cell's."),
    ] = None,
    seeds: Annotated[str, typer.Option("--seeds", "--seed", help="Training seeds, as in 0,1,2 or 10-12.")] = "0-2",
    split_seed: Annotated[str, typer.Option(help="A number; seed (each run's own); or file (file order).")] = "seed",
    data: Annotated[Path | None, typer.Option(help="Archives, Parquet or labeled images. Default: download.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for all runs.")] = RUNS,
    mode: Annotated[str, typer.Option(help="scratch (pixels) or probe (cached features).")] = "scratch",
    recipe: Annotated[str | None, typer.Option(help="paper or fast for all methods, or each one's published.")] = None,
    model: Annotated[str | None, typer.Option(help="A network such as wrn-28-8, or a pretrained backbone.")] = None,
    img_size: Annotated[int | None, typer.Option(min=8, max=1024, help="The backbone's input size.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Steps of each run; its stages scale with it.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", help="key=value, such as acr.tau=1.")] = None,
    plugin: Annotated[list[Path] | None, typer.Option(help="A Python file that registers a method.")] = None,
    device: Annotated[str, typer.Option(help="auto (every GPU), cpu, mps, or a list such as cuda:0,cuda:2.")] = "auto",
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Runs at once. Default: one a device.")] = None,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Mirror each run's log.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Discard these runs' earlier results and start again.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the run folders, and stop.")] = False,
) -> None:
    """Train cells x methods x seeds. Finished runs are skipped and cut ones resumed."""
    from tailwise.bench.protocol import make_protocol, parse_seeds
    from tailwise.bench.runner import Workplace
    from tailwise.bench.sweep import plan, run_all, slots

    protocol = make_protocol(
        mode=mode,
        recipe=recipe,
        model=model,
        img_size=img_size,
        steps=steps,
        split_seed=split_seed,
        overrides=overrides or (),
    )
    specs = plan(cells, method or (), parse_seeds(seeds), protocol, plugin or ())
    typer.echo(f"{len(specs)} run{'s' * (len(specs) > 1)}. {protocol.title}.", err=True)
    if dry_run:
        typer.echo("\n".join(str(out / spec.path) for spec in specs))
        return
    place = Workplace(out=out, data=data, plugins=tuple(plugin or ()), tensorboard=tensorboard, fresh=fresh)
    tally: Counter[str] = Counter()
    for spec, outcome in run_all(specs, place, slots(device, jobs)):
        tally[outcome.status] += 1
        typer.echo(f"[{tally.total()}/{len(specs)}] {spec}: {outcome.status}. {outcome.detail}", err=True)
    summary = ", ".join(f"{count} {status}" for status, count in tally.items())
    if tally["failed"]:
        raise TrainingError(f"{summary}. The same command tries the failed runs again.")
    if tally["refused"]:
        raise UserError(f"{summary}. To replace runs that were started differently, add --fresh.")
    typer.echo(f"{summary}. Next: tailwise bench table {out}", err=True)


def table(
    folders: Folders = None,
    cell: Annotated[list[str] | None, typer.Option("--cell", "--cells", help="Only these cells or tables.")] = None,
    method: Annotated[list[str] | None, typer.Option("--method", "--methods", help="Only these methods.")] = None,
    form: Annotated[str | None, typer.Option("--format", help="markdown, csv or latex. Default: by --out.")] = None,
    out: Annotated[Path | None, typer.Option(help="A file, instead of standard output.")] = None,
    grid: Annotated[str | None, typer.Option(help="Methods by cells: final, last20, median20 or best.")] = None,
    metric: Annotated[str, typer.Option(help="The grid's: top1 or recall.")] = "top1",
    head: Annotated[str, typer.Option(help="final (the method's own), standard or posthoc.")] = "final",
    published: Annotated[bool, typer.Option(help="Show the paper's figures beside the measured ones.")] = True,
    force: Force = False,
) -> None:
    """Tabulate runs beside the published figures, one table for each protocol."""
    from tailwise.bench.results import find_results
    from tailwise.bench.table import View, narrowed, render
    from tailwise.data.sheets import claim_table

    output = claim_table(out, "bench table", force=force) if out else None
    form = form or _FORMATS.get(out.suffix.lower() if out else "", "markdown")
    view = View(rule=grid, metric=metric, head=head, published=published)
    cells = [name for names in cell or () for name in names.split(",")]
    text = render(narrowed(find_results(folders or [RUNS]), cells, method or ()), form, view)
    if output is None:
        print(text, end="")
    else:
        output.write(text.encode())


def figures(
    folders: Folders = None,
    out: Annotated[Path, typer.Option(help="The folder for the figures.")] = Path("bench-figures"),
    form: Annotated[str, typer.Option("--format", help="png, pdf or svg.")] = "png",
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", help="Methods to draw, with commas. Default: the paper's."),
    ] = None,
    baseline: Annotated[str, typer.Option(help="What Figure 1's gains are measured from.")] = "fixmatch+daso",
    force: Force = False,
) -> None:
    """Draw the paper's Figures 1, 3, 4 and 5 from runs."""
    from tailwise.bench.figures import draw_all
    from tailwise.bench.results import find_results

    for path in draw_all(find_results(folders or [RUNS]), out, form, method or (), baseline, force=force):
        typer.echo(path)

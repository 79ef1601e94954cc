"""`tailwise bench`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.bench import RUNS
from tailwise.cli.shared import Config, Force

Folders = Annotated[list[Path] | None, typer.Argument(help=f"Folders of runs, searched recursively. Default: {RUNS}.")]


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
    cells: Annotated[
        list[str] | None, typer.Argument(help="Cells such as cifar10-reversed, or table1 to table5, or sweep.")
    ] = None,
    config: Config = None,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", help="Names with commas, or all, paper, ablations. Default: the cell's."),
    ] = None,
    seeds: Annotated[str | None, typer.Option("--seeds", "--seed", help="As in 0,1,2 or 10-12. Default: 0-2.")] = None,
    split_seed: Annotated[
        str | None, typer.Option(help="A number; seed (each run's own, the default); or file (file order).")
    ] = None,
    validation: Annotated[
        bool | None, typer.Option(help="Score on a tenth of the training images, and never on the test set.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Archives, Parquet or labeled images. Default: download.")] = None,
    out: Annotated[Path | None, typer.Option(help=f"The folder for all runs. Default: {RUNS}.")] = None,
    mode: Annotated[str | None, typer.Option(help="scratch (the default), probe (cached features) or tune.")] = None,
    recipe: Annotated[str | None, typer.Option(help="paper or fast for all methods, or each one's published.")] = None,
    model: Annotated[str | None, typer.Option(help="A network such as wrn-28-8, or a pretrained backbone.")] = None,
    img_size: Annotated[int | None, typer.Option(min=8, max=1024, help="The backbone's input size.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Steps of each run; its stages scale with it.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", help="key=value, such as acr.tau=1.")] = None,
    grid: Annotated[
        list[str] | None, typer.Option(help="key=values, such as acr.tau=1,2. Repeat it to run every combination.")
    ] = None,
    plugin: Annotated[list[Path] | None, typer.Option(help="A Python file that registers a method.")] = None,
    device: Annotated[
        str | None, typer.Option(help="auto (every GPU, the default), cpu, mps, or a list such as cuda:0,cuda:2.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(help="Runs at once. Default: one a device.")] = None,
    tensorboard: Annotated[bool | None, typer.Option(help="Mirror each run's log.")] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Discard these runs' earlier results and start again.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the runs, and print their networks, recipes, times and folders.")
    ] = False,
) -> None:
    """Train cells x methods x settings x seeds. Finished runs are skipped and cut ones resumed."""
    from tailwise.bench.experiment import run

    runs = run(
        cells or None,
        config=config,
        method=method or None,
        seeds=seeds,
        split_seed=split_seed,
        validation=validation,
        data=data,
        out=out,
        mode=mode,
        recipe=recipe,
        model=model,
        img_size=img_size,
        steps=steps,
        set=overrides,
        grid=grid or None,
        plugin=plugin or None,
        device=device,
        jobs=jobs,
        tensorboard=tensorboard,
        fresh=fresh,
        dry_run=dry_run,
        say=lambda line: typer.echo(line, err=True),
    )
    if dry_run:
        typer.echo("\n".join(map(str, runs.folders)))


def table(
    folders: Folders = None,
    cell: Annotated[list[str] | None, typer.Option("--cell", "--cells", help="Only these cells or tables.")] = None,
    method: Annotated[list[str] | None, typer.Option("--method", "--methods", help="Only these methods.")] = None,
    form: Annotated[str | None, typer.Option("--format", help="markdown, csv or latex. Default: by --out.")] = None,
    out: Annotated[Path | None, typer.Option(help="A file, instead of standard output.")] = None,
    grid: Annotated[str | None, typer.Option(help="Methods by cells: final, last20, median20 or best.")] = None,
    metric: Annotated[
        str | None, typer.Option(help="top1 or recall. Default: recall, if a test set is imbalanced.")
    ] = None,
    head: Annotated[str, typer.Option(help="final (the method's own), standard or posthoc.")] = "final",
    published: Annotated[bool, typer.Option(help="Show the paper's figures beside the measured ones.")] = True,
    force: Force = False,
) -> None:
    """Tabulate runs by protocol, beside the published figures."""
    from tailwise.bench.runs import load

    text = load(*folders or ()).table(
        cells=cell,
        method=method,
        format=form,
        out=out,
        grid=grid,
        metric=metric,
        head=head,
        published=published,
        force=force,
    )
    if out is None:
        print(text, end="")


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
    from tailwise.bench.runs import load

    for path in load(*folders or ()).figures(out, format=form, method=method, baseline=baseline, force=force):
        typer.echo(path)

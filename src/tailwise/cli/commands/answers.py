"""`tailwise predict`, `count`, `suggest`, `report` and `export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

Run = Annotated[Path, Argument(help="The folder that fit wrote.")]
Images = Annotated[Path, Argument(help="A folder, searched recursively, or a table with a path column, or one file.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]


def predict(
    run: Run,
    images: Images,
    out: Annotated[Path, Option(help="The CSV file to write. An interrupted job carries on when repeated.")],
    prior: Annotated[
        str, Option(help="balanced: all classes are equally likely. pool: use the estimated mix of IMAGES.")
    ] = "balanced",
    strict: Annotated[bool, Option("--strict", help="Stop at an unreadable image.")] = False,
    device: Device = "auto",
) -> None:
    """Label images, with a confidence and a flag for unfamiliar ones."""
    from tailwise.api import answers
    from tailwise.api.model import load

    model = load(run, device)
    answers.predict_to_csv(model.classifier, model.run, images, out, prior, strict=strict)


def count(
    run: Run,
    images: Images,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    by: Annotated[str | None, Option(help="folder: count each subfolder. group: each group of a table.")] = None,
    device: Device = "auto",
) -> None:
    """Estimate each class's share of the images, with 95% intervals."""
    from tailwise.api.model import load

    load(run, device).count(images, by, out)


def suggest(
    run: Run,
    pool: Images,
    out: Annotated[Path, Option(help="The CSV file to write. Fill in its labels, then add it to fit.")],
    n: Annotated[int, Option("-n", "--number", help="How many images to suggest.")] = 100,
    device: Device = "auto",
) -> None:
    """List the images most worth labeling next."""
    from tailwise.api.model import load

    load(run, device).suggest(pool, n, out)


def report(run: Run) -> None:
    """Write RUN/report.html again, and print its path."""
    from tailwise.report.findings import write_report

    print(write_report(run.expanduser()))


def export(run: Run, out: Annotated[Path, Option(help="The .onnx file to write.")]) -> None:
    """Write the model as ONNX, checked against the original."""
    from tailwise.api.model import load

    load(run, "cpu").export(out)


def register(app: typer.Typer) -> None:
    for command in (predict, count, suggest, report, export):
        app.command()(command)

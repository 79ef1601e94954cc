"""`tailwise eval`, `predict`, `count`, `audit`, `report` and `export`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from tailwise.cli.shared import Columns, Device, Force, ImageFolder, Images, Run, open_model
from tailwise.core.files import user_path
from tailwise.core.settings import deadline_of
from tailwise.data.reading import with_options

Audits = Annotated[
    list[Path] | None,
    Option("--audit", help="A filled-in table from `tailwise audit` for these images. It may repeat."),
]


def evaluate(
    run: Run,
    labeled: Annotated[list[Path], Argument(help="Folders with a subfolder per class, label tables, or an audit.")],
    images: ImageFolder = None,
    columns: Columns = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")] = False,
    device: Device = "auto",
) -> None:
    """Score a model on labeled images."""
    result = open_model(run, device, *labeled).evaluate(labeled, images=images, columns=columns)
    if as_json:
        print(json.dumps(result))
        return
    width = max(len("class"), *map(len, result["per_class"]))
    print(f"{'class':<{width}}  recall  precision  images")
    for name, scored in result["per_class"].items():
        recall = "absent" if scored["recall"] is None else f"{scored['recall']:.1%}"
        note = "  not a class of the model" if name in result["unknown_classes"] else ""
        print(f"{name:<{width}}  {recall:>6}  {scored['precision']:>9.1%}  {scored['support']:>6}{note}")
    print(
        f"\nBalanced accuracy {result['balanced_accuracy']:.1%}, accuracy {result['accuracy']:.1%}, "
        f"macro F1 {result['macro_f1']:.1%}"
    )
    if audit := result.get("audit"):
        accuracy, balanced = (
            f"{audit[key][0]:.1%} to {audit[key][1]:.1%}" for key in ("accuracy_interval", "balanced_accuracy_interval")
        )
        print(
            f"These are for all {audit['images']:,} images that the audit was drawn from. 95% intervals: balanced "
            f"accuracy {balanced}, accuracy {accuracy}. About {audit['labels_to_halve']:,} more labels halve them."
        )


def predict(
    run: Run,
    source: Images,
    out: Annotated[Path, Option(help="The file to write. An interrupted job carries on when repeated.")],
    images: ImageFolder = None,
    columns: Columns = None,
    prior: Annotated[
        Literal["balanced", "pool"],
        Option(help="balanced: all classes are equally likely. pool: use the estimated mix of IMAGES."),
    ] = "balanced",
    audit: Audits = None,
    precision: Annotated[
        float | None, Option(help="Mark as `accepted` predictions of which this share, such as 0.95, should be right.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many of the likeliest classes to give.")] = 1,
    format: Annotated[
        Literal["csv", "parquet", "timelapse", "label-studio"] | None,
        Option(help="The first two follow from --out. timelapse is the JSON that Timelapse and AddaxAI read."),
    ] = None,
    sort_into: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also link or copy the images into a folder for each class.")
    ] = None,
    thorough: Annotated[bool, Option("--thorough", help="Send every image through the whole model. Slower.")] = False,
    strict: Annotated[bool, Option("--strict", help="Stop at an unreadable image.")] = False,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Label images, with a confidence and a flag for unfamiliar ones."""
    model = open_model(run, device, source, *(audit or ()))
    model.predict_to_csv(
        source,
        out,
        prior,
        images=images,
        columns=columns,
        audit=audit or None,
        precision=precision,
        top=top,
        format=format,
        sort_into=sort_into,
        thorough=thorough,
        strict=strict,
        force=force,
    )


def count(
    run: Run,
    source: Images,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    images: ImageFolder = None,
    columns: Columns = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="KEY", help="Count apart by folder, folder:DEPTH, day, month, year or a column. It may repeat."),
    ] = None,
    unit: Annotated[Literal["image", "burst"], Option(help="burst: count visits, not frames.")] = "image",
    time_limit: Annotated[str | None, Option(help="Such as 1m. Count a random sample, with wider intervals.")] = None,
    audit: Audits = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Estimate each class's share of the images, with 95% intervals."""
    deadline = deadline_of(time_limit)
    model = open_model(run, device, source, *(audit or ()))
    from tailwise.api.count import count_images  # not the model's method, whose DataFrame would import pandas

    inputs = with_options(source, images, columns)
    count_images(
        model.saved, inputs, by, user_path(out), unit=unit, audit=audit or None, deadline=deadline, force=force
    )


def audit(
    run: Run,
    source: Images,
    out: Annotated[
        Path, Option(help="The CSV file to write. Fill in its labels, then give it to eval, count or predict.")
    ],
    images: ImageFolder = None,
    columns: Columns = None,
    n: Annotated[int, Option("-n", "--number", min=1, help="How many images to draw.")] = 200,
    seed: Annotated[int, Option(min=0, help="Another seed draws another sample, to add to the first.")] = 0,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Draw a random sample to label, as a check on the model."""
    model = open_model(run, device, source)
    from tailwise.api.audit import audit_images

    audit_images(model.saved, with_options(source, images, columns), n, user_path(out), seed=seed, force=force)


def report(
    run: Run,
    as_json: Annotated[bool, Option("--json", help="Print what the fit states, as one object, instead.")] = False,
    force: Force = False,
) -> None:
    """Write RUN/report.html again, and print its path."""
    from tailwise.report.findings import stated_figures, write_report

    print(json.dumps(stated_figures(user_path(run))) if as_json else write_report(user_path(run), force=force))


def export(run: Run, out: Annotated[Path, Option(help="The .onnx file to write.")], force: Force = False) -> None:
    """Write the model as ONNX, checked against the original."""
    open_model(run, "cpu").export(out, force=force)


def register(app: typer.Typer) -> None:
    app.command("eval")(evaluate)
    for command in (predict, count, audit, report, export):
        app.command()(command)

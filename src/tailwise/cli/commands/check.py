"""`tailwise check`."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tailwise.cli.shared import Channels, Columns, ImageFolder, parse_channels
from tailwise.core.errors import UserError
from tailwise.core.files import require_paths

if TYPE_CHECKING:
    from tailwise.api.check import Check

_SHOWN_CLASSES = 150
_SHOWN_IMAGES = 20


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    labeled: Annotated[list[Path], typer.Argument(help="Folders with a subfolder per class, or label tables.")],
    unlabeled: Annotated[
        list[Path] | None, typer.Option(help="The pool: a folder, a table or a Parquet file. Repeat it for more.")
    ] = None,
    val: Annotated[list[Path] | None, typer.Option(help="Labeled images to hold out. Repeat it for more.")] = None,
    images: ImageFolder = None,
    columns: Columns = None,
    channels: Channels = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, unshortened, as one object.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if any image cannot be read.")] = False,
) -> None:
    """Show what is in the data, and what is wrong with it."""
    from tailwise.api.check import check as run_check
    from tailwise.data.labels import some

    require_paths(*(unlabeled or ()))
    found = run_check(
        labeled, unlabeled, val, images=images, columns=columns, strict=strict, channels=parse_channels(channels)
    )
    print(json.dumps(dataclasses.asdict(found), indent=2) if as_json else "\n".join(_lines(found)))
    if found.problems:
        raise UserError(some(found.problems, _SHOWN_IMAGES, "\n"))


def _lines(found: "Check") -> list[str]:
    from tailwise.data.dataset import describe_skipped
    from tailwise.data.labels import some

    groups = f", {found.groups:,} groups" if found.groups else ""
    lines = [
        *(reading.describe() for reading in found.inputs),
        "",
        f"Labeled:    {sum(found.labeled.values()):,} images in {len(found.labeled):,} classes{groups}",
        f"Imbalance:  {found.imbalance:.1f} to 1",
        f"Pool:       {found.pool:,} images",
    ]
    if found.validation is not None:
        lines.append(f"Validation: {sum(found.validation.values()):,} images")
    lines += ["", f"labeled  {'' if found.validation is None else 'validation  '}class"]
    rows = [
        f"{count:7,}  " + ("" if found.validation is None else f"{found.validation[name]:10,}  ") + name
        for name, count in found.labeled.items()
    ]
    if len(rows) > _SHOWN_CLASSES:
        half = _SHOWN_CLASSES // 2
        rows[half:-half] = [f"    ...  {len(rows) - 2 * half:,} more; --json lists them all"]
    lines += [*rows, ""]
    lines += describe_skipped(found.skipped, _SHOWN_IMAGES) or ["No damaged images, exact duplicates or overlap."]
    if found.ignored:
        lines.append(f"Passed over: {some([f'{kind}: {n:,}' for kind, n in found.ignored.items()], 20, '; ')}.")
    lines += found.notes
    if not found.problems:
        lines.append("Ready to fit.")
    return lines

"""`tailwise suggest`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tailwise.cli.shared import Device, Force, Images, Run, open_model
from tailwise.core.files import user_path


def suggest(
    run: Run,
    pool: Images,
    out: Annotated[Path, Option(help="The CSV file to write. Fill in its labels, then add it to fit.")],
    n: Annotated[int, Option("-n", "--number", min=1, help="How many images to suggest.")] = 100,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """List the images most worth labeling next."""
    model = open_model(run, device, pool)
    from tailwise.api.suggest import suggest_images

    suggest_images(model.saved, pool, n, user_path(out), force=force)


def register(app: typer.Typer) -> None:
    app.command()(suggest)

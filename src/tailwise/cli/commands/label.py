"""`tailwise label` and `tailwise suggest`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import tailwise
from tailwise.cli.shared import Channels, Columns, Device, Force, ImageFolder, Images, open_model, parse_channels
from tailwise.core.errors import UserError
from tailwise.core.files import require_paths, user_path
from tailwise.core.run_files import DESCRIPTION

Backbone = Annotated[
    str | None, Option(metavar="NAME_OR_FILE", help="A timm model or its weights, in place of DINOv2 small.")
]
ImageSize = Annotated[int | None, Option(min=1, help="The side, in pixels, that images are resized to for it.")]


def label(
    pool: Images,
    out: Annotated[Path, Option(help="The CSV file that takes the labels. Give it again to carry on.")],
    labeled: Annotated[
        list[Path] | None, Argument(help="Class folders or tables to start from. They are never changed.")
    ] = None,
    run: Annotated[Path | None, Option(help="A fitted run, whose classes and predictions to start from.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="Of 127.0.0.1; 0 takes any that is free.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    images: ImageFolder = None,
    columns: Columns = None,
    model: Backbone = None,
    img_size: ImageSize = None,
    channels: Channels = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """See the images and label them in bulk, in your browser. It can start from no labels."""
    require_paths(pool, run, *(labeled or ()))
    chosen = parse_channels(channels)
    tailwise.label(
        pool,
        labeled or (),
        out=out,
        run=run,
        port=port,
        no_browser=no_browser,
        images=images,
        columns=columns,
        model=model,
        img_size=img_size,
        channels=chosen,
        device=device,
        force=force,
    )


def suggest(
    paths: Annotated[
        list[Path], Argument(metavar="[RUN] POOL", help="The folder that fit wrote, if there is one, and the images.")
    ],
    out: Annotated[Path, Option(help="The CSV file to write. Fill in its labels, then add it to fit.")],
    n: Annotated[int, Option("-n", "--number", min=1, help="How many images to suggest.")] = 100,
    images: ImageFolder = None,
    columns: Columns = None,
    model: Backbone = None,
    img_size: ImageSize = None,
    channels: Channels = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """List the images most worth labeling, with or without a run."""
    *runs, pool = paths
    require_paths(*paths)
    if len(runs) > 1 or (user_path(pool) / DESCRIPTION).exists():
        raise UserError("Give the pool alone, or a run and then the pool.")
    if not runs:
        chosen = parse_channels(channels)
        tailwise.suggest(
            pool,
            n,
            out,
            images=images,
            columns=columns,
            model=model,
            img_size=img_size,
            channels=chosen,
            device=device,
            force=force,
        )
    elif model or img_size or channels:
        raise UserError("A run has its own backbone and channels. Leave out --model, --img-size and --channels.")
    else:
        saved = open_model(runs[0], device).saved
        from tailwise.api.suggest import suggest_images
        from tailwise.data.reading import with_options

        suggest_images(saved, with_options(pool, images, columns), n, user_path(out), force=force)


def register(app: typer.Typer) -> None:
    app.command()(label)
    app.command()(suggest)

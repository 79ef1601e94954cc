"""What several commands have in common."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tailwise.core.errors import UserError
from tailwise.core.files import require_paths

if TYPE_CHECKING:
    from tailwise.api.model import Model

Images = Annotated[
    Path, Argument(metavar="IMAGES", help="A folder, searched recursively, a table of images, or one file.")
]
Run = Annotated[Path, Argument(help="The folder that fit wrote.")]
DEVICE_HELP = "auto, cpu, mps, cuda or cuda:N."
Device = Annotated[str, Option(help=DEVICE_HELP)]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="A file of these options and of settings. Typed ones win over it.")
]
Channels = Annotated[str | None, Option(metavar="1,2,4", help="Which channels to use, of images with more than three.")]
ImageFolder = Annotated[
    Path | None, Option("--images", metavar="FOLDER", help="Where a table's images are, if not under its own folder.")
]
Columns = Annotated[
    str | None,
    Option(metavar="ROLE=HEADING,...", help="A table's columns, as in path=File,label=Species,group=Site."),
]
Force = Annotated[bool, Option("--force", help="Replace a file that this command did not write, or that was changed.")]


def open_model(run: Path, device: str, *inputs: Path) -> "Model":
    require_paths(run, *inputs)
    from tailwise.api.model import load

    return load(run, device)


def parse_channels(text: str | None) -> list[int] | None:
    if text is not None and not re.fullmatch(r"\d+(, *\d+){0,2}", text):
        raise UserError(f"--channels takes up to three numbers, as in 1,2,4, not {text!r}.")
    return None if text is None else [int(number) for number in text.split(",")]

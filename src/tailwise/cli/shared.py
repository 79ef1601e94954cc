"""What several commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tailwise.core.files import require_paths

if TYPE_CHECKING:
    from tailwise.api.model import Model

Run = Annotated[Path, Argument(help="The folder that fit wrote.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Force = Annotated[bool, Option("--force", help="Replace a file that this command did not write, or that was changed.")]


def open_model(run: Path, device: str, *inputs: Path) -> "Model":
    require_paths(run, *inputs)
    from tailwise.api.model import load

    return load(run, device)

"""Progress bars and messages, on standard error."""

import logging
import os
import sys
from typing import Any

from tqdm import tqdm  # tqdm.auto warns in a notebook that lacks ipywidgets

from tailwise.core.streams import forgiving

log = logging.getLogger("tailwise")


def progress(description: str, total: int | None, unit: str = "image", initial: int = 0) -> Any:
    """A bar with the time left. Short jobs show none, and a log file gets a line only now and then."""
    stream = forgiving(sys.stderr)
    return tqdm(
        file=stream,
        desc=description,
        total=total,
        unit=unit,
        initial=initial,
        delay=1,
        mininterval=0.2 if stream.isatty() or "ipykernel" in sys.modules else 10,
        maxinterval=30,
        leave=False,
        disable=not _speaks(),
        dynamic_ncols=True,
    )


def show_messages() -> None:
    """Print the library's messages, unless the program has set up logging in its own way."""
    if not log.hasHandlers():
        log.addHandler(_AboveBars())
        log.setLevel(logging.INFO if _speaks() else logging.ERROR)


def _speaks() -> bool:
    """Under torchrun, only the first process."""
    return os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0"


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=forgiving(sys.stderr))

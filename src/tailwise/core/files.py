"""Finding the user's paths, and writing files so that a crash leaves either the old content or the new."""

import itertools
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tailwise.core.errors import UserError

RETRY_PAUSES = (0, 0.1, 0.2, 0.4, 0.8, 1.6)  # seconds: enough for a virus scanner to let go of a file


def user_path(written: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(written))  # noqa: PTH111 - Path.expanduser raises on a name such as ~a.csv


def existing(source: str | os.PathLike[str]) -> Path:
    path = user_path(source)
    if source == "" or not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long
        raise UserError(f"There is no file or folder {str(source)!r}.")
    if not (path.is_dir() or path.is_file()):
        raise UserError(f"{path} is neither a folder nor an ordinary file.")
    return path


def require_paths(*sources: object) -> None:
    """Refuse a mistyped path before torch is imported. What is not a path is checked when it is listed."""
    for source in sources:
        if isinstance(source, str | os.PathLike):
            existing(source)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write; it takes the place of `path` once it is whole and on disk."""
    with partial_path(path) as partial:
        yield partial
        move_into_place(partial, path)


@contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, under which nothing is left afterwards."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partials(folder: Path) -> None:
    """Those that a kill left behind. Other programs' downloads end in .partial too, so the whole name must fit."""
    for leftover in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        leftover.unlink()


def move_into_place(whole: Path, path: Path, before_each_try: Callable[[], None] = lambda: None) -> None:
    """Windows refuses this while another program has either file open."""
    for pause in RETRY_PAUSES:
        time.sleep(pause)
        with suppress(PermissionError):
            with whole.open("rb+") as file:
                os.fsync(file.fileno())
            before_each_try()
            whole.replace(path)
            return
    raise UserError(
        f"Cannot replace {path}: it is read-only, or another program such as Excel or a virus scanner has it open. "
        f"The result is in {copy_beside(whole, path)}."
    )


def copy_beside(file: Path, path: Path) -> Path:
    """Copy `file` to the first free name like `path`: next-2.csv for next.csv."""
    names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return shutil.copyfile(file, next(name for name in names if not os.path.lexists(name)))


def write_json(path: Path, content: Any) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def cache_dir() -> Path:
    return user_path(os.environ.get("TAILWISE_CACHE") or "~/.cache/tailwise")


def scratch_file() -> IO[bytes]:
    """A file that the system removes however the process ends. Its own temporary folder may be in memory."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_dir())

"""Finding the user's paths, and writing files so that a crash leaves either the old content or the new."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError

PARTIAL_SUFFIX = ".partial"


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
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def cache_dir() -> Path:
    return user_path(os.environ.get("TAILWISE_CACHE") or "~/.cache/tailwise")

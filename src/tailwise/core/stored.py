"""Reading back what tailwise has stored: one check of a format's version, and one message for damage."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tailwise.core.errors import UserError


def require_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise UserError(f"{path} was written by a newer tailwise. Upgrade to open it.")


@contextmanager
def reading(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for damaged data
        raise UserError(f"{path} is missing or damaged ({str(error)[:200]}). {advice}") from error

"""The user's own methods, from a plugin file or from the program or notebook that calls `bench.run`."""

import hashlib
import inspect
from collections.abc import Iterable
from pathlib import Path

from tailwise.core.errors import UserError
from tailwise.methods.part import Part


def is_built_in(part: type[Part]) -> bool:
    return part.__module__.startswith("tailwise.")


def source_digest(part: type[Part]) -> str:
    """Changes when the method is edited. In the calling program only the class counts, as the rest changes often."""
    source = _class_source(part).encode() if part.__module__ == "__main__" else Path(inspect.getfile(part)).read_bytes()
    return hashlib.sha256(source).hexdigest()[:10]


def _class_source(part: type[Part]) -> str:
    """Member by member, since a notebook keeps the source of functions and not that of classes."""
    members = [item for base in part.__mro__ if base.__module__ == "__main__" for item in vars(base).items()]
    values = [(k, v) for k, v in members if isinstance(v, int | float | str | tuple) and not k.startswith("__")]
    try:
        return repr([values, *(inspect.getsource(member) for _, member in members if inspect.isfunction(member))])
    except OSError:
        raise UserError(f"Python has no source of {part.name}, to notice edits by. Put it in a plugin file.") from None


def require_loadable(parts: Iterable[type[Part]]) -> None:
    """Worker processes know only the built-in methods and those of plugin files."""
    if lost := sorted(part.name for part in parts if not part.__module__.startswith(("tailwise.", "tailwise_plugin_"))):
        raise UserError(f"Other processes cannot load {lost[0]}. Pass its file as `plugin`, or run with jobs=1.")

"""Finding parts by name, in this folder and in users' plugin files."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from tailwise.core.errors import UserError
from tailwise.methods.part import Part

PartType = TypeVar("PartType", bound=type[Part])
SUPERVISED = "supervised"  # the standard head alone: a method with no part
_PARTS: dict[str, type[Part]] = {}


def register(name: str) -> Callable[[PartType], PartType]:
    def add(part: PartType) -> PartType:
        if name in _PARTS and _PARTS[name].__module__ != part.__module__:
            raise UserError(f"A method called {name!r} exists already. Give yours another name.")
        part.name = name
        _PARTS[name] = part
        return part

    return add


@cache
def registered() -> dict[str, type[Part]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return _PARTS


def load_plugin(path: str | Path) -> None:
    """Run a user's Python file, which registers its parts."""
    path = Path(path)
    spec = importlib.util.spec_from_file_location(f"tailwise_plugin_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"The plugin {path} is not a Python file.")
    registered()
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def resolve(method: str) -> list[type[Part]]:
    """The parts of a name such as `fixmatch+daso+la`, in the order that their hooks run."""
    known, chosen = registered(), {}
    wanted = [name.strip() for name in method.lower().split("+") if name.strip() != SUPERVISED]
    for name in wanted:
        if name not in known:
            raise UserError(f"Unknown method {name!r}. Join any of these with +: {', '.join([SUPERVISED, *known])}.")
        if name not in chosen:
            chosen[name] = known[name]
            wanted.extend(known[name].requires)
    parts = sorted(chosen.values(), key=lambda part: (part.rank, part.name))
    for part in parts:
        for other, reason in part.conflicts.items():
            if other in chosen:
                raise UserError(f"{part.name} cannot be combined with {other}: {reason}.")
    if len(heads := [part.name for part in parts if part.final_head]) > 1:
        raise UserError(f"{heads[0]} cannot be combined with {heads[1]}: each supplies the final head.")
    return parts

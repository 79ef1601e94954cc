"""Finding parts by name, in this folder and in users' plugin files."""

import importlib
import importlib.util
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from torch import nn

from tailwise.core.ablations import ABLATIONS, short_name
from tailwise.core.errors import UserError
from tailwise.methods.part import Part

PartType = TypeVar("PartType", bound=type[Part])
SUPERVISED = "supervised"  # the standard head alone: a method with no part
TAILWIND = "tailwind"  # the default on a pretrained backbone, which has a solver of its own instead of the loop
RESERVED = (SUPERVISED, TAILWIND, "train", "engine", "augment", "noise")  # a part's name heads its settings
_PARTS: dict[str, type[Part]] = {}


def register(name: str) -> Callable[[PartType], PartType]:
    def add(part: PartType) -> PartType:
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name in RESERVED or hasattr(nn.ModuleDict(), name):
            raise UserError(
                f"A method cannot be called {name!r}. Use lower-case letters, digits, - and _, and a new word."
            )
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
    try:
        spec.loader.exec_module(module)
    except UserError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        place = f" at line {lines[-1]}" if lines else ""
        raise UserError(f"The plugin {path} failed{place}: {type(error).__name__}: {error}") from error


def implied_settings(method: str) -> dict[str, bool]:
    """The settings that are part of a method's name."""
    return {ABLATIONS[name][1]: False} if (name := short_name(method)) in ABLATIONS else {}


def resolve(method: str) -> list[type[Part]]:
    """The parts of a name such as `fixmatch+daso+la`, in the order that their hooks run."""
    known = registered()
    names = ["acr"] if short_name(method) in ABLATIONS else [name.strip() for name in method.lower().split("+")]
    asked_by: dict[str, str] = {}  # each part, and the name in `method` that brought it in
    wanted = [(name, name) for name in names if name != SUPERVISED]
    for name, origin in wanted:
        if name == TAILWIND:
            raise UserError(
                f"{TAILWIND} needs a backbone, as in --mode probe, and cannot be combined with other methods."
            )
        if name not in known:
            others = ", ".join([SUPERVISED, *sorted(known)])
            raise UserError(f"Unknown method {name!r}. Use {TAILWIND}, or join any of these with +: {others}.")
        if name not in asked_by:
            asked_by[name] = origin
            wanted.extend((required, origin) for required in known[name].requires)
    parts = sorted((known[name] for name in asked_by), key=lambda part: (part.rank, part.name))
    if len(heads := [asked_by[part.name] for part in parts if part.final_head]) > 1:
        raise UserError(f"{heads[0]} cannot be combined with {heads[1]}: each supplies the final head.")
    for part in parts:
        for other, reason in part.conflicts.items():
            if other in asked_by:
                raise UserError(f"{asked_by[part.name]} cannot be combined with {asked_by[other]}: {reason}.")
    if SUPERVISED in names and (pooled := [asked_by[part.name] for part in parts if part.uses_pool]):
        raise UserError(f"{SUPERVISED} cannot be combined with {pooled[0]}, which trains on the pool.")
    return parts

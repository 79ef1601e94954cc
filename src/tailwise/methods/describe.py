"""What a part says about itself in its source: its docstring, and the comments beside its settings."""

import dataclasses
import inspect
import re
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from tailwise.methods.part import Part


class Setting(NamedTuple):
    key: str
    default: Any
    pretrained_default: Any
    choices: tuple[str, ...]  # empty unless the value is one of a few words
    meaning: str


def settings_of(part: type[Part]) -> list[Setting]:
    source = "".join(inspect.getsource(base) for base in reversed(part.__mro__) if _has_settings(base))
    comments = dict(re.findall(r"^ +(\w+): .+?  # (.+)$", source, re.MULTILINE))
    defaults, types = dataclasses.asdict(part.Config()), get_type_hints(part.Config)
    return [
        Setting(
            f"{part.name}.{name}",
            default,
            part.pretrained_defaults.get(name, default),
            get_args(types[name]) if get_origin(types[name]) is Literal else (),
            comments.get(name, ""),
        )
        for name, default in defaults.items()
    ]


def paragraphs_of(part: type[Part]) -> list[str]:
    """The first says what the method is and cites it."""
    return [" ".join(paragraph.split()) for paragraph in (part.__doc__ or "").split("\n\n")]


def _has_settings(base: type) -> bool:
    return "Config" in vars(base) and base is not Part

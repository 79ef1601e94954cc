"""`--set section.key=value`, applied to the dataclass that each part of the program keeps beside itself."""

import dataclasses
import difflib
import math
import re
import time
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

from tailwise.core.errors import UserError
from tailwise.core.progress import log

Config = TypeVar("Config")
Overrides = Mapping[str, Any] | Sequence[str] | None  # values by key or by section, or texts such as acr.tau=1
_BOOLEANS = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


def setting(default: Any, low: float = -math.inf, high: float = math.inf, *, help: str = "") -> Any:
    """A dataclass field that users can change with `--set`.

    Args:
        default: Its value where they do not.
        low: The least that a number may be.
        high: The most.
        help: What `tailwise methods` says that it means.
    """
    return dataclasses.field(default=default, metadata={"range": (low, high), "help": help})


class Settings:
    """The user's overrides. It remembers what they resolved to, and which were never asked for."""

    def __init__(self, given: Overrides = None, hints: Mapping[str, str] | None = None) -> None:
        """`hints` say what to do about a key if the run turns out to have no such setting."""
        self.given: dict[str, Any] = {}
        for key, value in _pairs(given):
            if str(self.given.get(key, value)).lower() != str(value).lower():
                log.warning("%s is set twice, to %s and then to %s. The last one counts.", key, self.given[key], value)
            self.given[key] = value
        self.hints = hints or {}
        self.resolved: dict[str, Any] = {}

    def apply(self, section: str, defaults: Config) -> Config:
        """Return `defaults`, a dataclass, with this section's overrides."""
        config: Any = defaults
        types = typing.get_type_hints(type(config))
        for field in dataclasses.fields(config):
            key = f"{section}.{field.name}"
            if key in self.given:
                value = _convert(key, self.given[key], types[field.name], field.metadata.get("range"))
                config = dataclasses.replace(config, **{field.name: value})
            self.resolved[key] = getattr(config, field.name)
        return config

    def reject_unused(self) -> None:
        """Call once every section has been applied."""
        for key in sorted(self.given.keys() - self.resolved.keys()):
            close = difflib.get_close_matches(key, self.resolved, cutoff=0.5)
            hint = f"Did you mean {' or '.join(close)}?" if close else f"Its settings: {', '.join(self.resolved)}."
            raise UserError(f"This run has no setting {key!r}. {self.hints.get(key, hint)}")


def parse_duration(text: str | float) -> float:
    """Seconds in a duration such as 90s, 20m or 1h30m. A bare number is seconds."""
    match = re.fullmatch(r"(?:(\d*\.?\d+)h)?(?:(\d*\.?\d+)m(?:in)?)?(?:(\d*\.?\d+)s?)?", str(text).replace(" ", ""))
    seconds = sum(float(n or 0) * unit for n, unit in zip(match.groups(), (3600, 60, 1), strict=True)) if match else 0
    if seconds <= 0:
        raise UserError(f"Cannot read {text!r} as a time limit. Write it like 90s, 20m or 1h30m.")
    return seconds


def deadline_of(time_limit: str | float | None) -> float:
    """The `time.monotonic()` at which a limit that starts now runs out."""
    return math.inf if time_limit is None else time.monotonic() + parse_duration(time_limit)


def _pairs(given: Overrides, section: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        yield from map(_split, [given] if isinstance(given, str) else given or ())
        return
    for key, value in given.items():
        yield from _pairs(value, f"{section}{key}.") if isinstance(value, Mapping) else [(section + key, value)]


def _split(assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise UserError(f"--set takes key=value, such as acr.tau=1, but got {assignment!r}.")
    return key.strip(), value.strip()


def _convert(key: str, value: Any, kind: Any, limits: tuple[float, float] | None) -> Any:
    text = str(value)
    if kind is bool or typing.get_origin(kind) is Literal:
        choices = _BOOLEANS if kind is bool else {str(choice).lower(): choice for choice in typing.get_args(kind)}
        if text.lower() not in choices:
            allowed = "true or false" if kind is bool else f"one of {', '.join(choices)}"
            raise UserError(f"{key} must be {allowed}, not {text!r}.")
        return choices[text.lower()]
    if kind is str:
        return text
    try:
        number = kind(text)
    except ValueError:
        raise UserError(f"{key} must be a {'whole ' if kind is int else ''}number, not {text!r}.") from None
    low, high = limits or (-math.inf, math.inf)
    if not (math.isfinite(number) and low <= number <= high):
        raise UserError(f"{key} must be a finite number from {low:g} to {high:g}, not {text}.")
    return number

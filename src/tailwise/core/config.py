"""`--config FILE.toml`: a command's options and settings in a file. Those that are typed win over it."""

import difflib
import json
import os
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, NewType

from tailwise.core.errors import UserError
from tailwise.core.files import existing, user_path
from tailwise.core.settings import Overrides, Settings

NameOrFile = NewType("NameOrFile", str)  # as --model takes

_WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    dict: "a table",
    Path: "a path in quotes",
    NameOrFile: "a name or a path in quotes",
}
_BACKSLASHES = "Write a Windows path in single quotes, as in 'C:\\images', or with forward slashes."


@dataclass(frozen=True)
class ConfigFile:
    options: dict[str, Any] = field(default_factory=dict)  # by their names in Python
    settings: dict[str, Any] = field(default_factory=dict)  # by `section.key`, as the file typed them
    hints: dict[str, str] = field(default_factory=dict)  # for settings that may be options in the wrong place

    def options_under(self, **given: Any) -> dict[str, Any]:
        """Each of the `given` options, or the file's value where it is None."""
        return {name: self.options.get(name) if value is None else value for name, value in given.items()}

    def settings_under(self, overrides: Overrides, *, steps: int | None = None) -> Settings:
        """The file's settings and those of `--set`. A typed `--steps` also wins, over its other name."""
        own = {key: value for key, value in self.settings.items() if steps is None or key != "train.steps"}
        return Settings(own | Settings(overrides).given, hints=self.hints)


def read_config(source: str | os.PathLike[str] | None, kinds: Mapping[str, Any]) -> ConfigFile:
    """Empty if there is no `source`. Keys that name no option are settings, which the run checks as it uses them.

    Args:
        source: A TOML file. The paths in it start from its own folder.
        kinds: The type of each option: bool, int, float, str, dict, Path, NameOrFile, a list of one of these, or a
            union. One value does for a list.
    """
    if source is None:
        return ConfigFile()
    path = existing(source)
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for key, value in _parse(path).items():
        name = key.replace("-", "_")
        if name in options:
            raise UserError(f"{path} gives {key} twice, once with - and once with _.")
        if name in kinds and (not isinstance(value, dict) or dict in _alternatives(kinds[name])):
            options[name] = _convert(value, kinds[name], key, path)
        elif key == "set" and (isinstance(value, str | dict) or _fits(value, list[str])):
            settings |= Settings(value).given
        elif isinstance(value, dict) or "." in key:
            settings |= Settings({key: value}).given
        else:
            raise _unknown_option(key, kinds, path)
    hints = {  # TOML puts every line below a heading in that section
        key: f"If it is the option, move it above the first [heading] of {path}."
        for key in settings
        if key.rpartition(".")[2].replace("-", "_") in kinds
    }
    return ConfigFile(options, settings, hints)


def _parse(path: Path) -> dict[str, Any]:
    if path.is_dir():
        raise UserError(f"--config takes a TOML file, and {path} is a folder.")
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))  # Notepad may add a mark, and PowerShell writes UTF-16
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = _BACKSLASHES if "\\" in text else 'Its lines are like mode = "scratch", with text in quotes.'
        raise UserError(f"{path} is not valid TOML: {error}. {hint}") from None


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return typing.get_args(kind) if typing.get_origin(kind) in (UnionType, typing.Union) else (kind,)


def _fits(value: Any, kind: Any) -> bool:
    if typing.get_origin(kind) is list:
        choices = _alternatives(typing.get_args(kind)[0])
        return all(any(_fits(item, choice) for choice in choices) for item in _listed(value))
    return type(value) in {Path: (str,), NameOrFile: (str,), float: (int, float)}.get(kind, (kind,))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _convert(value: Any, wanted: Any, key: str, path: Path) -> Any:
    kind = next((each for each in _alternatives(wanted) if _fits(value, each)), None)
    if kind is None:
        raise UserError(f"In {path}, {key} must be {_in_words(wanted)}, not {value!r}.")
    if typing.get_origin(kind) is list:
        return [_convert(item, typing.get_args(kind)[0], key, path) for item in _listed(value)]
    if kind not in (Path, NameOrFile):
        return value
    if not value or min(value) < " ":  # TOML reads the \t of "data\test" as a tab
        raise UserError(f"In {path}, {key} is {value!r}, which is no path. {_BACKSLASHES}")
    if kind is Path:
        return path.parent / user_path(value)
    name, equals, file = value.rpartition("=")
    beside = path.parent / user_path(file)
    return f"{name}{equals}{beside}" if beside.exists() else value


def _in_words(kind: Any) -> str:
    return " or ".join(
        f"{_in_words(typing.get_args(each)[0])}, or a list of them" if typing.get_origin(each) else _WORDS[each]
        for each in _alternatives(kind)
    )


def _unknown_option(key: str, kinds: Mapping[str, Any], path: Path) -> UserError:
    names = [name.replace("_", "-") for name in kinds]
    close = difflib.get_close_matches(key, names)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The options are {', '.join(names)}."
    return UserError(f"{path} has the key {key!r}, which is no option. {hint} A setting is written like acr.tau = 1.")

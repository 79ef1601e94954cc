"""`tailwise methods`."""

import json
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

_FOOTER = (
    "Join names with +, as in --method fixmatch+daso+la; a method brings in what it builds on. Change a setting with "
    "--set acr.tau=1. `tailwise methods NAME` also says where a method departs from its paper or released code."
)


def register(app: typer.Typer) -> None:
    app.command()(methods)


def methods(
    name: Annotated[str | None, typer.Argument(help="A method or combination to show in full.")] = None,
    plugin: Annotated[list[Path] | None, typer.Option(help="A Python file with methods of your own.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object, by method name.")] = False,
) -> None:
    """List every method, its source and its settings."""
    from tailwise.methods.describe import describe_methods
    from tailwise.methods.registry import load_plugin

    for path in plugin or ():
        load_plugin(path)
    entries = describe_methods(name)
    if as_json:
        typer.echo(json.dumps(entries, indent=2))
        return
    blocks = ["\n".join(_lines(each, entry, in_full=bool(name))) for each, entry in entries.items()]
    print("\n\n".join(blocks if name else [*blocks, _wrapped(_FOOTER, 0, 0)]))


def _lines(name: str, entry: dict[str, Any], *, in_full: bool) -> Iterator[str]:
    yield name + (f" (builds on {', '.join(entry['builds_on'])})" if entry["builds_on"] else "")
    for paragraph in entry["about"][: None if in_full else 1]:
        yield _wrapped(paragraph, 2, 2)
    for setting in entry["settings"]:
        notes = [f"or {choice}" for choice in setting["choices"] if choice != setting["default"]]
        if setting["pretrained_default"] != setting["default"]:
            notes.append(f"{_shown(setting['pretrained_default'])} if pretrained")
        text = f"{setting['key']}={_shown(setting['default'])}" + (f" ({'; '.join(notes)})" if notes else "")
        yield _wrapped(f"{text:40}  {setting['meaning']}", 4, 46)


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def _wrapped(text: str, first: int, rest: int) -> str:
    width = max(80, shutil.get_terminal_size((120, 24)).columns)
    return textwrap.fill(text, width, initial_indent=" " * first, subsequent_indent=" " * rest)

"""What a method says about itself: its docstring and its settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tailwise.methods.registry import SUPERVISED, TAILWIND, registered, resolve
from tailwise.methods.tailwind import TailwindConfig


def describe_methods(name: str | None = None) -> dict[str, dict[str, Any]]:
    """Every method, or those that make up `name`."""
    without_parts = {
        TAILWIND: _entry(TailwindConfig.__doc__, (), _settings(TAILWIND, TailwindConfig, {})),
        SUPERVISED: _entry("Cross-entropy on the labeled images alone.", (), []),
    }
    if name and name.lower() in without_parts:
        return {name.lower(): without_parts[name.lower()]}
    parts = resolve(name) if name else [part for _, part in sorted(registered().items())]
    return ({} if name else without_parts) | {
        part.name: _entry(part.__doc__, part.requires, _settings(part.name, part.Config, part.pretrained_defaults))
        for part in parts
    }


def _entry(docstring: str | None, requires: tuple[str, ...], settings: list[dict[str, Any]]) -> dict[str, Any]:
    paragraphs = [" ".join(paragraph.split()) for paragraph in (docstring or "").split("\n\n")]
    return {"about": paragraphs, "builds_on": list(requires), "settings": settings}


def _settings(section: str, config: Any, pretrained_defaults: Mapping[str, Any]) -> list[dict[str, Any]]:
    defaults, types = dataclasses.asdict(config()), get_type_hints(config)
    return [
        {
            "key": f"{section}.{field.name}",
            "default": defaults[field.name],
            "pretrained_default": (defaults | dict(pretrained_defaults))[field.name],
            "choices": get_args(types[field.name]) if get_origin(types[field.name]) is Literal else (),
            "meaning": field.metadata.get("help", ""),
        }
        for field in dataclasses.fields(config)
    ]

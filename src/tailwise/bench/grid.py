"""`--grid`: several values of some settings, run in every combination."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from tailwise.bench.protocol import Protocol
from tailwise.core.errors import UserError
from tailwise.core.settings import Overrides, Settings

SettingValues = dict[str, list[str]]
MOST_POINTS = 10_000  # more is a slip, and checking them would take minutes


def parse_grid(given: Overrides) -> SettingValues:
    """From texts such as acr.tau=1,2, or from lists of values by key."""
    grid = {}
    for key, values in Settings(given).given.items():
        listed = values if isinstance(values, Iterable) and not isinstance(values, str) else str(values).split(",")
        grid[key] = list(dict.fromkeys(str(value).strip().lower() for value in listed))
        if not grid[key] or "" in grid[key]:
            raise UserError(f"--grid lacks a value for {key}. Write it like {key}=1,2.")
        if key.startswith("engine."):
            raise UserError(f"--grid cannot vary {key}, which names no row. Give each value another --out.")
    if (points := math.prod(map(len, grid.values()))) > MOST_POINTS:
        raise UserError(f"--grid has {points:,} combinations, and the limit is {MOST_POINTS:,}.")
    return grid


def spread_over(protocol: Protocol, grid: SettingValues) -> list[Protocol]:
    """One for each point of the grid. They share a title, and so a table."""
    if fixed := sorted(grid.keys() & {*protocol.overrides, *["train.steps"] * bool(protocol.steps)}):
        raise UserError(f"{fixed[0]} is in --grid, and is also given one value. Leave one of the two out.")
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return [replace(protocol, overrides=protocol.overrides | point, varied=tuple(grid)) for point in points]

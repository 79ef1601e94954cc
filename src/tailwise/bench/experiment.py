"""`tailwise.bench.run`: from its arguments to finished runs."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from tailwise.bench import RUNS
from tailwise.bench.forecast import forecast
from tailwise.bench.grid import parse_grid
from tailwise.bench.protocol import RunSpec, make_protocol, parse_seeds
from tailwise.bench.runner import Workplace
from tailwise.bench.runs import Names, Runs, names
from tailwise.bench.sweep import plan, run_all, slots
from tailwise.core.config import ConfigFile, NameOrFile, read_config
from tailwise.core.errors import TrainingError, UserError
from tailwise.core.files import user_path
from tailwise.core.progress import log, show_messages
from tailwise.core.settings import Overrides, Settings

# `fresh` is none of them: in a file, it would discard the results at every call.
CONFIG_KEYS = {
    "cells": list[str],
    "method": list[str],
    "seeds": str | list[int],
    "split_seed": str | int,
    "validation": bool,
    "data": Path,
    "out": Path,
    "mode": str,
    "recipe": str,
    "model": NameOrFile,
    "img_size": int,
    "steps": int,
    "grid": dict | list[str],
    "plugin": list[Path],
    "device": str,
    "jobs": int,
    "tensorboard": bool,
}


def run(
    cells: Names = None,
    *,
    config: str | Path | None = None,
    method: Names = None,
    seeds: str | int | Iterable[int] | None = None,
    split_seed: str | int | None = None,
    validation: bool | None = None,
    data: str | Path | None = None,
    out: str | Path | None = None,
    mode: str | None = None,
    recipe: str | None = None,
    model: str | Path | None = None,
    img_size: int | None = None,
    steps: int | None = None,
    set: Overrides = None,
    grid: Overrides = None,
    plugin: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    jobs: int | None = None,
    tensorboard: bool | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    say: Callable[[str], object] = log.info,
) -> Runs:
    """Train cells x methods x settings x seeds, and return those runs. Finished ones are skipped and cut ones resumed.

    Args:
        cells: Such as "cifar10-reversed", "table1" or "sweep".
        config: A TOML file with any of the arguments before `fresh`, and settings. It fills in those left at None.
        method: Names, or "all", "paper" or "ablations". The default is what the paper has for each cell.
        seeds: Numbers, or text such as "10-12". The default is 0 to 2.
        split_seed: A number; "seed", the default, for each run's own; or "file" for each class's first images.
        validation: Score on a tenth of the training images, and never on the test set.
        data: Archives, Parquet files or labeled images. The default is to download.
        out: The folder for all runs. The default is bench-runs.
        mode: "scratch", the default, "probe" or "tune".
        recipe: From scratch, "paper" (the default), "fast" or "published".
        model: A network, or a pretrained backbone.
        img_size: The backbone's input size.
        steps: Of each run.
        set: Settings, such as `{"acr.tau": 1}`.
        grid: Values to run in every combination, such as `{"acr.tau": [1, 2]}`.
        plugin: Python files that register methods. Those that this program has registered need none.
        device: "auto" (every GPU), "cpu", "mps", or a list such as "cuda:0,cuda:2".
        jobs: Runs at once, each in a process of its own.
        tensorboard: Mirror each run's log.
        fresh: Discard these runs' earlier results.
        dry_run: Check and describe the runs, and train nothing.
        say: Takes each line about the progress.

    Raises:
        TrainingError: If runs failed, once the others have ended. `load` opens those.
    """
    show_messages()
    file = read_config(config, CONFIG_KEYS)
    chosen = file.options_under(
        cells=cells,
        method=method,
        seeds=seeds,
        split_seed=split_seed,
        validation=validation,
        data=data,
        out=out,
        mode=mode,
        recipe=recipe,
        model=model,
        img_size=img_size,
        steps=steps,
        plugin=plugin,
        device=device,
        jobs=jobs,
        tensorboard=tensorboard,
    )
    place = _workplace(chosen, fresh)
    specs = _specs(chosen, place, file, typed_steps=steps, typed_settings=set, typed_grid=grid)
    devices = slots(chosen["device"] or "auto", chosen["jobs"])
    say(f"{len(specs)} run{'s' * (len(specs) > 1)}. {specs[0].protocol.title}.")
    if dry_run:
        for line in forecast(specs, place, devices):
            say(line)
    else:
        _train(specs, place, devices, say)
    return Runs([place.out / spec.path for spec in specs])


def _workplace(chosen: dict[str, Any], fresh: bool) -> Workplace:
    data, plugins = chosen["data"], chosen["plugin"] or ()
    return Workplace(
        out=user_path(chosen["out"] or RUNS),
        data=None if data is None else user_path(data),
        plugins=tuple(map(user_path, [plugins] if isinstance(plugins, str | Path) else plugins)),
        tensorboard=bool(chosen["tensorboard"]),
        fresh=fresh,
    )


def _specs(
    chosen: dict[str, Any],
    place: Workplace,
    file: ConfigFile,
    *,
    typed_steps: int | None,
    typed_settings: Overrides,
    typed_grid: Overrides,
) -> list[RunSpec]:
    """A key that is typed, with one value or several, wins over the same key in the file."""
    typed, grid = Settings(typed_settings).given, parse_grid(typed_grid)
    filed = file.settings_under(None, steps=typed_steps).given
    settings = {key: value for key, value in filed.items() if key not in grid} | typed
    steps = typed_steps if "train.steps" in grid else chosen["steps"]
    if typed_grid is None:
        fixed = {*typed, *["train.steps"] * bool(typed_steps)}
        grid = {key: values for key, values in parse_grid(file.options.get("grid")).items() if key not in fixed}
    protocol = make_protocol(
        mode=chosen["mode"] or "scratch",
        recipe=chosen["recipe"],
        model=chosen["model"] and str(chosen["model"]),
        img_size=chosen["img_size"],
        steps=steps,
        split_seed="seed" if chosen["split_seed"] is None else str(chosen["split_seed"]),
        validation=bool(chosen["validation"]),
        overrides=settings,
    )
    seeds = parse_seeds("0-2" if chosen["seeds"] is None else chosen["seeds"])
    return plan(names(chosen["cells"]), names(chosen["method"]), seeds, protocol, place.plugins, grid, file.hints)


def _train(specs: list[RunSpec], place: Workplace, devices: list[torch.device], say: Callable[[str], object]) -> None:
    tally: Counter[str] = Counter()
    for spec, outcome in run_all(specs, place, devices):
        tally[outcome.status] += 1
        say(f"[{tally.total()}/{len(specs)}] {spec}: {outcome.status}. {outcome.detail}")
    summary = ", ".join(f"{count} {status}" for status, count in tally.items())
    if tally["failed"]:
        raise TrainingError(f"{summary}. The same command tries the failed runs again.")
    if tally["refused"]:
        raise UserError(f"{summary}. To replace runs that were started differently, add --fresh.")
    say(f"{summary}. Next: tailwise bench table {place.out}")

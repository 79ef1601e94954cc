"""`tailwise.fit`: its arguments, and the checks that need no heavy library."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailwise.core.config import NameOrFile, read_config
from tailwise.core.errors import UserError
from tailwise.core.files import require_paths, user_path
from tailwise.core.options import Options
from tailwise.core.progress import show_messages
from tailwise.core.settings import Overrides, parse_duration
from tailwise.data.reading import ColumnNames, ImageFolder, with_options
from tailwise.data.types import Images, Labeled

if TYPE_CHECKING:
    from torch import nn

    from tailwise.api.model import Model

CONFIG_KEYS = {
    "labeled": list[Path],
    "unlabeled": list[Path],
    "out": Path,
    "val": list[Path],
    "images": Path,
    "columns": dict | str,
    "mode": str,
    "method": str,
    "model": NameOrFile,
    "img_size": int,
    "channels": list[int],
    "recipe": str,
    "steps": int,
    "time_limit": str | float,
    "seed": int,
    "device": str,
    "resume": bool,
    "strict": bool,
    "plugin": list[Path],
}


def fit(
    labeled: "Labeled | None" = None,
    unlabeled: "Images | None" = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    val: "Labeled | None" = None,
    images: ImageFolder = None,
    columns: ColumnNames = None,
    mode: str | None = None,
    method: str | None = None,
    model: "str | Path | nn.Module | None" = None,
    img_size: int | None = None,
    channels: Sequence[int] | None = None,
    recipe: str | None = None,
    steps: int | None = None,
    time_limit: str | float | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool | None = None,
    strict: bool | None = None,
    set: Overrides = None,
    plugin: str | Path | Sequence[str | Path] | None = None,
) -> "Model":
    """Train a classifier, save it with its report, and return it.

    Args:
        labeled: A folder with a subfolder for each class, a table of paths and labels, a torch Dataset, a tuple
            `(images, labels)`, or a list of these.
        unlabeled: The pool, in any class mix.
        out: A new folder for the run.
        config: A TOML file with any of these arguments, and settings. It fills in those that are left at None.
        val: Labeled images that are scored, and never trained on.
        images: The folder that a table's images are in, if that is not the table's own.
        columns: The heading of each role, such as `{"path": "File", "label": "Species", "group": "Site"}`.
        mode: "auto" blends heads on a frozen pretrained backbone with a small tuned network. "probe" fits the heads
            alone, "tune" adapts the backbone, and "scratch" uses none. With a `method`, the default is "probe".
        method: A name from `tailwise methods`, or several joined by +.
        model: A timm name or a weights file; from scratch, a network such as "wrn-28-2". With a `mode`, also your
            own `nn.Module` from images to features. A copy of it is trained, and the saved model does without it.
        img_size: The side, in pixels, that images are resized to.
        channels: Up to three channels of multi-channel images, counted from 1.
        recipe: From scratch, "fast" or "paper".
        steps: Training steps.
        time_limit: Seconds, or text such as "20m".
        seed: Without a time limit, the same seed gives the same model. The default is 0.
        device: "auto" (the default), "cpu", "mps", "cuda" or "cuda:N".
        resume: Go on with the run in `out`.
        strict: Stop at an unreadable image instead of skipping it.
        set: Settings, such as `{"acr.tau": 1}`.
        plugin: Python files that register methods.

    Raises:
        UserError: The input or the options are at fault.
    """
    started = time.monotonic()
    show_messages()
    file = read_config(config, CONFIG_KEYS)
    settings = file.settings_under(set, steps=steps)
    chosen = file.options_under(
        labeled=labeled,
        unlabeled=unlabeled,
        out=out,
        val=val,
        images=images,
        columns=columns,
        mode=mode,
        method=method,
        model=model,
        img_size=img_size,
        channels=channels,
        recipe=recipe,
        steps=steps,
        time_limit=time_limit,
        seed=seed,
        device=device,
        resume=resume,
        strict=strict,
        plugin=plugin,
    )
    options = _options(chosen)
    _require_inputs(chosen)
    inputs, plugins = with_options(chosen["labeled"], chosen["images"], chosen["columns"]), chosen["plugin"] or ()
    from tailwise.api.dispatch import run_fit  # imports torch, which counts towards the time limit

    return run_fit(
        (inputs, chosen["unlabeled"], chosen["val"]),
        user_path(chosen["out"]),
        options,
        settings,
        device=chosen["device"] or "auto",
        started=started,
        plugins=[plugins] if isinstance(plugins, str | Path) else plugins,
        resume=bool(chosen["resume"]),
        strict=bool(chosen["strict"]),
    )


def _options(chosen: dict[str, Any]) -> Options:
    method, model, channels, time_limit = (chosen[name] for name in ("method", "model", "channels", "time_limit"))
    options = Options(
        mode=chosen["mode"] or ("scratch" if chosen["recipe"] else "probe" if method else "auto"),
        method=method and method.lower(),
        model=str(model) if isinstance(model, os.PathLike) else model,
        img_size=chosen["img_size"],
        channels=None if channels is None else list(channels),
        recipe=chosen["recipe"],
        steps=chosen["steps"],
        time_limit=None if time_limit is None else parse_duration(time_limit),
        seed=chosen["seed"] or 0,
    )
    # Nothing shows whether its weights are trained ones, so no default is safe.
    if options.has_own_network and not (chosen["mode"] or chosen["recipe"]):
        raise UserError(
            'With your own network as `model`, give the mode: "scratch" trains all of it, "tune" its last layers, '
            'and "probe" and "auto" keep it frozen.'
        )
    return options


def _require_inputs(chosen: dict[str, Any]) -> None:
    if chosen["labeled"] is None:
        raise UserError("Name the labeled images: as the first argument, or as `labeled` in the --config file.")
    if chosen["out"] is None:
        raise UserError("Name a new folder for the run: with --out, or as `out` in the --config file.")
    for sources in (chosen["labeled"], chosen["val"]):
        require_paths(*(sources if isinstance(sources, list | tuple) else [sources]))
    require_paths(chosen["unlabeled"])  # a list may be of single images, which are skipped if they are missing

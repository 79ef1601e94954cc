"""`tailwise.fit`: its arguments, and the checks that need no heavy library."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailwise.core.files import require_paths, user_path
from tailwise.core.options import Options
from tailwise.core.progress import show_messages
from tailwise.core.settings import Settings, parse_duration
from tailwise.data.reading import ColumnNames, ImageFolder, with_options
from tailwise.data.types import Images, Labeled

if TYPE_CHECKING:
    from tailwise.api.model import Model


def fit(
    labeled: Labeled,
    unlabeled: "Images | None" = None,
    *,
    out: str | Path,
    val: "Labeled | None" = None,
    images: ImageFolder = None,
    columns: ColumnNames = None,
    mode: str | None = None,
    method: str | None = None,
    model: str | Path | None = None,
    img_size: int | None = None,
    channels: Sequence[int] | None = None,
    recipe: str | None = None,
    steps: int | None = None,
    time_limit: str | float | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    strict: bool = False,
    set: Mapping[str, Any] | Sequence[str] | None = None,
    plugin: str | Path | Sequence[str | Path] = (),
) -> "Model":
    """Train a classifier, save it with its report, and return it.

    Args:
        labeled: A folder with a subfolder for each class, or a table of paths and labels, or a list of these.
        unlabeled: The pool, in any class mix.
        out: A new folder for the run.
        val: Labeled images that are scored, and never trained on.
        images: The folder that a table's images are in, if that is not the table's own.
        columns: The heading of each role, such as `{"path": "File", "label": "Species", "group": "Site"}`.
        mode: "auto" blends heads on a frozen pretrained backbone with a small tuned network. "probe" fits the heads
            alone, "tune" adapts the backbone, and "scratch" uses none. With a `method`, the default is "probe".
        method: A name from `tailwise methods`, or several joined by +.
        model: A timm name or a weights file; from scratch, a network such as "wrn-28-2".
        img_size: The side, in pixels, that images are resized to.
        channels: Up to three channels of multi-channel images, counted from 1.
        recipe: From scratch, "fast" or "paper".
        steps: Training steps.
        time_limit: Seconds, or text such as "20m".
        seed: Without a time limit, the same seed gives the same model.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        resume: Go on with the run in `out`.
        strict: Stop at an unreadable image instead of skipping it.
        set: Settings, such as `{"acr.tau": 1}`.
        plugin: Python files that register methods.

    Raises:
        UserError: The input or the options are at fault.
    """
    started = time.monotonic()
    show_messages()
    options = Options(
        mode=mode or ("scratch" if recipe else "probe" if method else "auto"),
        method=method and method.lower(),
        model=None if model is None else str(model),
        img_size=img_size,
        channels=None if channels is None else list(channels),
        recipe=recipe,
        steps=steps,
        time_limit=None if time_limit is None else parse_duration(time_limit),
        seed=seed,
    )
    settings = Settings(set)
    for sources in (labeled, val):
        require_paths(*(sources if isinstance(sources, list | tuple) else [sources]))
    require_paths(unlabeled)  # a list may be of single images, which are skipped if they are missing
    inputs = with_options(labeled, images, columns)
    from tailwise.api.dispatch import run_fit  # imports torch, which counts towards the time limit

    return run_fit(
        (inputs, unlabeled, val),
        user_path(out),
        options,
        settings,
        device=device,
        started=started,
        plugins=[plugin] if isinstance(plugin, str | Path) else plugin,
        resume=resume,
        strict=strict,
    )

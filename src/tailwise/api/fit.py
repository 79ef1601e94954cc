"""`tailwise.fit`: its arguments, and the checks that need no heavy library."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailwise.api.options import Options
from tailwise.core.files import require_paths, user_path
from tailwise.core.progress import show_messages
from tailwise.core.settings import Settings, parse_duration

if TYPE_CHECKING:
    from tailwise.api.model import Model


def fit(
    labeled: Any,
    unlabeled: Any = None,
    *,
    out: str | Path,
    val: Any = None,
    mode: str | None = None,
    method: str | None = None,
    model: str | Path | None = None,
    img_size: int | None = None,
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
    """Train a classifier, save it with its report in the folder `out`, and return it.

    `labeled` and `val` are class folders or label tables, and `unlabeled` is the pool; each is one or a list. The
    other arguments are the options of `tailwise fit`; `set` takes a mapping such as `{"acr.tau": 1}`. Bad input raises
    `UserError`.
    """
    started = time.monotonic()
    show_messages()
    options = Options(
        mode=mode or ("scratch" if recipe else "probe"),
        method=method and method.lower(),
        model=None if model is None else str(model),
        img_size=img_size,
        recipe=recipe,
        steps=steps,
        time_limit=None if time_limit is None else parse_duration(time_limit),
        seed=seed,
    )
    settings = Settings(set)
    for sources in (labeled, val):
        require_paths(*(sources if isinstance(sources, list | tuple) else [sources]))
    require_paths(unlabeled)  # a list may be of single images, which are skipped if they are missing
    from tailwise.api.dispatch import run_fit  # imports torch, which counts towards the time limit

    return run_fit(
        (labeled, unlabeled, val),
        user_path(out),
        options,
        settings,
        device=device,
        deadline=None if options.time_limit is None else started + options.time_limit,
        plugins=[plugin] if isinstance(plugin, str | Path) else plugin,
        resume=resume,
        strict=strict,
    )

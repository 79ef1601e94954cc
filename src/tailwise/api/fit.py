"""`tailwise.fit`: check the input, hand it to a mode, and save what comes back."""

import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from tailwise.api import answers
from tailwise.api.job import Fitted, Job, Options
from tailwise.api.model import Model, load
from tailwise.api.run_folder import RunFolder
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.errors import UserError
from tailwise.core.progress import log, show_messages
from tailwise.core.settings import Settings, parse_duration
from tailwise.data.dataset import gather
from tailwise.methods.registry import implied_settings, load_plugin

MODES = ("probe", "tune", "scratch")
IMAGE_SIZES = range(8, 1025)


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
) -> Model:
    """Train a classifier, save it with its report in the folder `out`, and return it.

    `labeled` and `val` are class folders or label tables, one or a list; `unlabeled` is the pool. The other arguments
    are the options of `tailwise fit`; `set` takes a mapping such as `{"acr.tau": 1}`. Bad input raises `UserError`.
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
    _check(options)
    settings, chosen_device = Settings(set), ranks.join(pick_device(device))
    settings.given |= implied_settings(options.method or "")
    for path in [plugin] if isinstance(plugin, str | Path) else plugin:
        load_plugin(path)
    with RunFolder.claim(Path(out).expanduser(), resume=resume) as folder:
        job = Job(
            dataset=gather(labeled, unlabeled, val, strict=strict),
            options=options,
            settings=settings,
            device=chosen_device,
            folder=folder,
            deadline=None if options.time_limit is None else started + options.time_limit,
        )
        folder.require_same(job.identity)
        if folder.finished:
            log.info("The run in %s had finished already.", folder.path)
            return load(folder.path, device=str(chosen_device))
        # Each mode needs heavy libraries that the others do not.
        fitted: Fitted = getattr(import_module(f"tailwise.api.{options.mode}"), f"fit_{options.mode}")(job)
        summary = {"mode": options.mode, **fitted.summary, "seed": seed}
        if ranks.rank() == 0:
            fitted.classifier.save(folder.path)
            answers.record_fit(folder.path, fitted.evidence, fitted.dataset, summary, fitted.previews)
        folder.finish(summary)
        ranks.highest(0)  # no process returns before the files are there
    return Model(fitted.classifier, folder.path)


def _check(options: Options) -> None:
    if options.mode not in MODES:
        raise UserError(f"--mode must be one of {', '.join(MODES)}, not {options.mode!r}.")
    if options.recipe and options.mode != "scratch":
        raise UserError(f"--recipe is for --mode scratch, not {options.mode}.")
    if options.steps is not None and options.steps < 1:
        raise UserError(f"--steps must be at least 1, not {options.steps}.")
    if options.img_size is not None and options.img_size not in IMAGE_SIZES:
        raise UserError(f"--img-size must be from {IMAGE_SIZES[0]} to {IMAGE_SIZES[-1]}, not {options.img_size}.")
    if options.seed < 0:
        raise UserError(f"--seed must not be negative, but is {options.seed}.")

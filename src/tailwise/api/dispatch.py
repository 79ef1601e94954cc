"""A fit from end to end: claim the folder, gather the images, hand them to a mode, and save what comes back."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from tailwise.api.job import Fitted, Job
from tailwise.api.model import Model, load
from tailwise.api.options import Options
from tailwise.api.run_folder import RunFolder
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.progress import log
from tailwise.core.settings import Settings
from tailwise.data.dataset import gather
from tailwise.methods.registry import implied_settings, load_plugin
from tailwise.report.compose import record_fit


def run_fit(
    images: tuple[Any, Any, Any],
    out: Path,
    options: Options,
    settings: Settings,
    *,
    device: str,
    deadline: float | None,
    plugins: Sequence[str | Path],
    resume: bool,
    strict: bool,
) -> Model:
    """`images` are the labeled ones, the pool and the validation images."""
    chosen_device = ranks.join(pick_device(device))
    settings.given |= implied_settings(options.method or "")
    for path in plugins:
        load_plugin(path)
    with RunFolder.claim(out, resume=resume) as folder:
        dataset = gather(*images, strict=strict)
        job = Job(
            dataset=dataset, options=options, settings=settings, device=chosen_device, folder=folder, deadline=deadline
        )
        folder.require_same(job.identity)
        if folder.finished:
            log.info("The run in %s had finished already.", folder.path)
            return load(folder.path, device=str(chosen_device))
        # Each mode needs heavy libraries that the others do not.
        fitted: Fitted = getattr(import_module(f"tailwise.api.{options.mode}"), f"fit_{options.mode}")(job)
        summary = {"mode": options.mode, **fitted.summary, "seed": options.seed}
        if ranks.rank() == 0:
            fitted.classifier.save(folder.path)
            evidence = replace(fitted.evidence, model_checksum=fitted.classifier.checksum)
            record_fit(folder.path, evidence, fitted.dataset, summary, fitted.previews)
        folder.finish(summary)
        ranks.highest(0)  # no process returns before the files are there
    return load(folder.path, device=str(chosen_device))

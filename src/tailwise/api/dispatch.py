"""A fit from end to end: claim the folder, gather the images, run the mode's learners, and save the model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.model import Model, load
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.options import SCRATCH_SIZE, Options
from tailwise.core.progress import log
from tailwise.core.settings import Settings
from tailwise.data.catalog import Catalog
from tailwise.data.choose import choose_decoding
from tailwise.data.dataset import gather
from tailwise.data.decode import content_keys
from tailwise.data.decoding import PER_IMAGE, Decoding
from tailwise.encoders.own import OwnNetwork
from tailwise.learners.assessment import Assessment, assess
from tailwise.learners.base import Budget
from tailwise.learners.collapse import describe_collapse, require_finite
from tailwise.learners.modes import PLANNERS
from tailwise.learners.modes.job import Job
from tailwise.learners.selection import Selection, fit_and_select
from tailwise.methods.registry import implied_settings, load_plugin
from tailwise.predictors.storage import save_predictor
from tailwise.report.compose import compose_report
from tailwise.runs.folder import RunFolder
from tailwise.runs.labeled_set import LabeledSet
from tailwise.runs.saved import open_run
from tailwise.runs.start_weights import share_start_weights


def run_fit(
    images: tuple[Any, Any, Any],
    out: Path,
    options: Options,
    settings: Settings,
    *,
    device: str,
    started: float,
    plugins: Sequence[str | Path],
    resume: bool,
    strict: bool,
) -> Model:
    """`images` are the labeled ones, the pool and the validation images."""
    chosen_device, budget = ranks.join(pick_device(device)), Budget(options.time_limit, started)
    settings.given |= implied_settings(options.method or "")
    for path in plugins:
        load_plugin(path)
    own = None
    if options.has_own_network:
        own = OwnNetwork(options.model, options.img_size or (SCRATCH_SIZE if options.mode == "scratch" else None))
        options = replace(options, model=own, img_size=own.size)
    with RunFolder.claim(out, resume=resume) as folder:
        dataset = gather(*images, strict=strict)
        identity: dict[str, dict[str, Any]] = {
            "options": options.recorded() | ({"network": own.fingerprint()} if own else {}),
            "overrides": {key: str(value).lower() for key, value in settings.given.items()},
            "data": dataset.fingerprint,
        }
        folder.require_same(identity)
        if folder.finished:
            log.info("The run in %s had finished already.", out)
            return load(out, device=str(chosen_device))
        if own:
            share_start_weights(folder, own.body)
        if earlier := folder.record.get("plan"):  # 0.1.0 recorded no decoding
            decoding = Decoding.from_json(earlier.get("decoding", PER_IMAGE.to_json()))
        else:
            decoding = choose_decoding(Catalog.concat([dataset.labeled, dataset.pool]), options.channels)
        if "acr.tau" in (stored := folder.record.get("settings", {})):  # 0.1.0 had only the published ACR
            settings.given.setdefault("acr.paced", stored.get("acr.paced", False))
        plan = PLANNERS[options.mode](
            Job(replace(dataset, decoding=decoding), options, settings, chosen_device, earlier)
        )
        record = plan.record | {"decoding": decoding.to_json()}
        folder.begin(identity | {"settings": settings.resolved}, chosen_device, plan=record)
        log.info("%s", plan.description)

        data = plan.read(budget)
        selection = fit_and_select(plan.learners, data, seed=options.seed, budget=budget, workdir=out)
        best = selection.best
        summary = {
            "mode": options.mode,
            "method": best.method,
            **plan.summary(data),
            **best.summary,
            "seed": options.seed,
        }
        if ranks.rank() == 0:
            assessment = _assess(selection)
            save_predictor(assessment.predictor, out)
            _labeled_set(assessment, best.encoder_saw_labels).save(out, assessment.predictor.checksum)
            compose_report(out, selection, assessment, summary)
        folder.finish(summary)
        ranks.barrier()  # no process returns before the files are there
    budget.warn_if_overrun()
    return Model(open_run(out, chosen_device))


def _assess(selection: Selection) -> Assessment:
    first, *_ = selection.candidates
    best = replace(selection.best, features=cache(selection.best.features))
    require_finite(best, best.features())
    collapse = describe_collapse(best, None if first is selection.best else first)
    assessment = assess(best)
    return replace(assessment, predictor=replace(assessment.predictor, collapse=collapse))


def _labeled_set(assessment: Assessment, encoder_saw_labels: bool) -> LabeledSet:
    features, dataset = assessment.features, assessment.features.images
    return LabeledSet(
        labels=features.labels,
        features=features.labeled,
        encoder_saw_labels=encoder_saw_labels,
        keys=content_keys(dataset.labeled),
        val_keys=content_keys(dataset.val or Catalog()),
        val_classes=dataset.val_labels,
        declined=content_keys(dataset.pool.take(np.array(dataset.pool.active, bool))),
        errors=assessment.errors,
    )

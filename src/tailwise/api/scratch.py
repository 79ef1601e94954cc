"""`--mode scratch`: a small network trained from random weights."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from tailwise.analysis.evidence import POOL_SAMPLE, Outputs, build_evidence, pool_sample
from tailwise.api.job import Fitted, Job, validation
from tailwise.core.progress import log
from tailwise.core.records import PAPER_STEPS
from tailwise.data.store import decode_dataset
from tailwise.encoders.image import scratch_body, scratch_encoder
from tailwise.inference.classifier import Classifier
from tailwise.methods.registry import resolve
from tailwise.sources.pixels import PixelSource
from tailwise.training.loop import train
from tailwise.training.pacing import paced
from tailwise.training.presets import PRESETS
from tailwise.training.recipe import Engine
from tailwise.training.trainer import Setup, Trainer

IMAGE_SIZE = 32
POOL_SHOWN = 2000  # images that the report describes when time is limited
CLOSING_SHARE, CLOSING_SECONDS = 0.01, 8.0  # of a time limit, kept for scoring, saving and the report


def fit_scratch(job: Job) -> Fitted:
    options, settings = job.options, job.settings
    # ACR's strong adjustment needs its own recipe's slow start: under the fast one it can collapse.
    name = options.recipe or ("paper" if "acr" in (part.name for part in resolve(options.method or "la")) else "fast")
    chosen, size = PRESETS[name], options.img_size or IMAGE_SIZE
    method = options.method or (chosen.method if len(job.dataset.pool) else "la")
    parts = job.parts(method, pretrained=False)
    steps = options.steps or (PAPER_STEPS if name == "paper" or job.deadline else _default_steps(job))
    recipe = settings.apply("train", replace(chosen.recipe, steps=steps))
    augment, engine = settings.apply("augment", chosen.augment), settings.apply("engine", Engine())
    settings.reject_unused()
    _parameters(options.model or chosen.sizes[0].network)  # an unknown name is refused before the images are decoded

    dataset, store, val = decode_dataset(job.dataset, size)
    source = PixelSource(store, job.device, augment)
    setup = Setup(
        source=source,
        labels=dataset.labels,
        num_classes=len(dataset.classes),
        make_encoder=partial(scratch_encoder, chosen.sizes[0].network, store),
        parts=parts,
        recipe=recipe,
        engine=engine,
        seed=options.seed,
    )
    deadline = job.deadline and job.deadline - CLOSING_SECONDS - CLOSING_SHARE * (job.deadline - time.monotonic())
    network = options.model or (job.earlier_plan or {}).get("network")
    if not network:
        timed = deadline is not None and len(chosen.sizes) > 1 and not options.steps
        steps = paced(setup, deadline).recipe.steps if timed else recipe.steps
        network = chosen.network_for(steps, len(dataset.classes), len(dataset.pool), timed=timed)
    job.begin({"recipe": name, "method": method, "network": network, "img_size": size})
    log.info("Training %s on %s from scratch, at %d pixels, on %s.", method, network, size, job.device)
    setup = replace(setup, make_encoder=partial(scratch_encoder, network, store))
    trainer, history = train(setup, job.out, monitor=validation(val, dataset), deadline=deadline)

    summary = {
        "method": method,
        "recipe": name,
        "network": f"{network} from scratch, {_parameters(network):,} parameters, {size} pixels",
        "steps": trainer.steps_taken,
        "training seconds": history[-1]["seconds"],
        "weights": "the weight average after the last step",
    }
    verdict = ""
    if len(dataset.pool) and not any(part.uses_pool for part in trainer.method.active(trainer.stage)):
        verdict = "The pool was not used." + (" A run this short gains more from the labels." * (method == "quota"))
    labeled = np.arange(len(dataset.labels))
    shown = pool_sample(len(dataset.pool), POOL_SHOWN if deadline else POOL_SAMPLE)
    evidence = build_evidence(
        dataset,
        _outputs(trainer, store, labeled).features,
        memorised=True,
        val=None if val is None else _outputs(trainer, val, np.arange(len(val))),
        pool=replace(_outputs(trainer, store, len(labeled) + shown), rows=shown),
        verdict=verdict,
    )
    classifier = Classifier.trained(trainer, dataset.classes, network)
    return Fitted(
        classifier=classifier, dataset=dataset, evidence=evidence, summary=summary, previews=source.previews()
    )


def _default_steps(job: Job) -> int:
    """About 120 passes over the images; many more gain nothing."""
    images = len(job.dataset.labeled) + len(job.dataset.pool)
    return int(np.clip(0.6 * images, 2500, 24_000 if job.device.type == "cuda" else 6000))


def _parameters(network: str) -> int:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in scratch_body(network).parameters())


def _outputs(trainer: Trainer, items: np.ndarray, rows: np.ndarray) -> Outputs:
    features = trainer.encode(items, rows)
    return Outputs(features.cpu().numpy(), trainer.predict_balanced(features).cpu().numpy())

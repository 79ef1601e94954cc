"""`--mode scratch`: a small network trained from random weights."""

from dataclasses import replace

import numpy as np

from tailwise.analysis.evidence import Outputs, build_evidence, pool_sample
from tailwise.api.job import Fitted, Job, validation
from tailwise.augment.views import AugmentConfig
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.store import decode_dataset
from tailwise.encoders.image import scratch_body, scratch_encoder
from tailwise.inference.classifier import Classifier
from tailwise.inference.network import Network
from tailwise.methods.composite import configure
from tailwise.sources.pixels import PixelSource
from tailwise.training.loop import train
from tailwise.training.recipe import Engine, Recipe
from tailwise.training.trainer import Setup, Trainer

IMAGE_SIZE = 32


def fit_scratch(job: Job) -> Fitted:
    options, settings = job.options, job.settings
    if options.recipe not in (None, "paper"):
        raise UserError(f"--recipe must be paper, not {options.recipe!r}.")
    method = options.method or ("acr" if len(job.dataset.pool) else "la")
    network, size = options.model or "wrn-28-2", options.img_size or IMAGE_SIZE
    parameters = sum(parameter.numel() for parameter in scratch_body(network).parameters())
    parts = configure(method, settings)
    if not len(job.dataset.pool) and any(part.uses_pool for part in parts):
        raise UserError(f"{method} learns from unlabeled images. Give some with --unlabeled, or use --method la.")
    recipe = settings.apply("train", replace(Recipe(), steps=options.steps or Recipe().steps))
    augment, engine = settings.apply("augment", AugmentConfig()), settings.apply("engine", Engine())
    job.begin({"method": method, "network": network, "parameters": parameters, "img_size": size})

    dataset, store, val = decode_dataset(job.dataset, size)
    source = PixelSource(store, job.device, augment)
    log.info("Training %s on %s from scratch, at %d pixels, on %s.", method, network, size, job.device)
    setup = Setup(
        source=source,
        labels=dataset.labels,
        num_classes=len(dataset.classes),
        make_encoder=lambda: scratch_encoder(network, store),
        parts=parts,
        recipe=recipe,
        engine=engine,
        seed=options.seed,
    )
    trainer, history = train(setup, job.out, monitor=validation(val, dataset), deadline=job.deadline)

    num_labeled = len(dataset.labels)
    evidence = build_evidence(
        dataset,
        _outputs(trainer, store, np.arange(num_labeled)).features,
        memorised=True,
        val=None if val is None else _outputs(trainer, val, np.arange(len(val))),
        pool=_outputs(trainer, store, num_labeled + pool_sample(len(dataset.pool))),
    )
    model = Network(trainer.learner.average.encoder, trainer.final_head())  # type: ignore[arg-type]
    return Fitted(
        classifier=Classifier(dataset.classes, size, model, network, job.device),
        dataset=dataset,
        evidence=evidence,
        summary={
            "method": method,
            "network": f"{network} from scratch, {parameters:,} parameters, {size} pixels",
            "steps": trainer.total_steps,
            "training seconds": history[-1]["seconds"],
            "weights": "the weight average after the last step",
        },
        previews=source.previews(),
    )


def _outputs(trainer: Trainer, items: np.ndarray, rows: np.ndarray) -> Outputs:
    features = trainer.encode(items, rows)
    return Outputs(features.cpu().numpy(), trainer.predict(features).cpu().numpy())

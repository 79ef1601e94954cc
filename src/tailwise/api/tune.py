"""`--mode tune`: start from the probe, and adapt the last part of the backbone."""

import copy
import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from tailwise.analysis.evidence import build_evidence
from tailwise.api.frozen import Embeddings, classifier_of, embed_dataset, linear_layer
from tailwise.api.job import Fitted, Job, validation
from tailwise.api.plan import Plan, ProbeConfig, about, make_plan
from tailwise.api.plan_memory import Rung
from tailwise.api.probe import fitted
from tailwise.augment.views import AugmentConfig
from tailwise.core import ranks
from tailwise.core.progress import log
from tailwise.core.settings import setting
from tailwise.data.store import decode_dataset
from tailwise.encoders.backbones import SMALL
from tailwise.encoders.image import ImageEncoder
from tailwise.encoders.pretrained import Pretrained
from tailwise.probe.learner import DEFAULT_METHOD, Learned, learn, relearn
from tailwise.probe.student import Lesson, student_parts
from tailwise.probe.tailwind import pseudo_labels
from tailwise.sources.embed import Embedder
from tailwise.sources.pixels import PixelSource
from tailwise.training.loop import train
from tailwise.training.recipe import Engine, Recipe
from tailwise.training.trainer import Setup

LADDER: tuple[Rung, ...] = ((SMALL, 224), (SMALL, 168), (SMALL, 112))
USUAL_SECONDS = 1200.0
EMBEDDING_SHARE = 0.14  # of the time, before training and again after it
MAX_POOL = 20_000  # decoded images take 150 kB each
FROZEN_STAGE = "These figures are from before tuning, as the tuned model has seen every label; --val measures it."
RECIPE = Recipe(
    steps=1500,
    labeled_batch=16,
    pool_batch=16,
    strong_views=1,
    weak_gradients=False,
    labeled_in_pool=False,
    optimizer="adamw",
    rate=1.5e-4,
    weight_decay=0.0,
    schedule="cosine",
    warmup=0.1,
    average_warmup=True,
)


@dataclass(frozen=True, kw_only=True)
class TuneConfig:
    share: float = setting(1 / 3, 0.01, 1)  # of the backbone's weights that train, counted from the last
    balance: float = setting(0.5, 0, 1)  # 0 draws images evenly, 1 draws classes evenly
    tilt: float = setting(0.25, 0, 2)  # logit adjustment at the end, as small classes are memorised most


def fit_tune(job: Job) -> Fitted:
    options, settings = job.options, job.settings
    method = options.method or DEFAULT_METHOD
    parts = None if method == DEFAULT_METHOD else job.parts(method, pretrained=True)
    config, probe = settings.apply("tune", TuneConfig()), settings.apply("probe", ProbeConfig())
    recipe = settings.apply("train", replace(RECIPE, steps=options.steps or RECIPE.steps))
    augment, engine = settings.apply("augment", AugmentConfig()), settings.apply("engine", Engine(compile="off"))
    settings.reject_unused()
    end = job.deadline or time.monotonic() + USUAL_SECONDS
    limited = job.deadline is not None or not (options.steps or "train.steps" in settings.given)
    plan = make_plan(job, probe, LADDER, EMBEDDING_SHARE * (end - time.monotonic()))
    plan = replace(plan, pool_rows=plan.pool_rows[: probe.pool or MAX_POOL])
    job.begin({"method": method, **plan.record()})
    length = f"{recipe.steps:,} steps" + (f" or {about(end - time.monotonic())}, whichever is less" if limited else "")
    log.info("Plan: tune with %s from %s. Expect %s.", method, plan.describe(len(job.dataset.pool)), length)

    frozen = embed_dataset(job.dataset, plan.embedder, plan.pool_rows, (job.deadline or np.inf) - plan.learning_seconds)
    labels = frozen.dataset.labels
    start = learn(frozen.labeled, labels, frozen.pool, frozen.groups, options.seed, chosen=frozen.chosen)
    log.info("Before tuning: %s", start.verdict)
    probed = fitted(job, plan, frozen, start, start.verdict, DEFAULT_METHOD)
    deadline = end - _finishing_seconds(plan, frozen) if limited else None
    if ranks.highest(deadline is not None and deadline < time.monotonic() + 2)[0]:
        log.warning("No time is left to tune, so the backbone stays frozen. Give a longer --time-limit.")
        return probed

    taught = start.comparison is not None and start.comparison.prefers_pool
    rows = start.pool_rows if len(start.pool_rows) else np.arange(len(frozen.pool))
    used = replace(
        frozen.dataset, pool=frozen.dataset.pool.take(frozen.pool_rows[rows if parts or taught else rows[:0]])
    )
    # Strict, as a file that has changed since it was embedded would shift the rows under their labels.
    used, store, val = decode_dataset(replace(used, strict=True, skipped=[]), plan.embedder.encoder.size)
    source = PixelSource(store, job.device, augment)
    setup = Setup(
        source=source,
        labels=labels,
        num_classes=len(used.classes),
        make_encoder=lambda: trainable_copy(plan.embedder.encoder, config.share),
        parts=student_parts(Lesson(config.balance, _targets(start, frozen) if taught else None))
        if parts is None
        else parts,
        recipe=recipe,
        engine=engine,
        seed=options.seed,
        pretrained=True,
        start_head=linear_layer(start),
    )
    trainer, history = train(setup, job.out, monitor=validation(val, used), deadline=deadline)

    encoder: Pretrained = trainer.learner.average.encoder.body  # type: ignore[assignment]
    tuned = embed_dataset(
        replace(frozen.dataset, strict=True, skipped=[]), Embedder(encoder, job.device), frozen.pool_rows
    )
    if parts is None:  # a head fitted afresh on the tuned features beats the trained one by about two points
        final = relearn(tuned.labeled, labels, tuned.pool[start.pool_rows], start.mix if taught else None)
        final = replace(final, bias=final.bias - config.tilt * np.log(np.bincount(labels), dtype=np.float32))
    else:
        layer = trainer.final_head().requires_grad_(False)
        final = replace(start, weight=layer.weight.numpy(), bias=layer.bias.numpy())
    evidence = build_evidence(
        tuned.dataset,
        tuned.labeled,
        memorised=True,
        out_of_fold=start.out_of_fold,
        verdict=f"{start.verdict} {FROZEN_STAGE}",
        **tuned.outputs(final),
    )
    summary = {"method": method, "steps": trainer.steps_taken, "training seconds": history[-1]["seconds"]}
    return Fitted(
        classifier=classifier_of(encoder, final, used.classes, job.device),
        dataset=frozen.dataset,
        evidence=evidence,
        summary=probed.summary | summary | {"share of the backbone tuned": round(config.share, 2)},
        previews=source.previews(),
    )


def trainable_copy(encoder: Pretrained, share: float) -> nn.Module:
    """A copy in which only the last `share` of the weights train, so that no gradient passes through the others."""
    body = copy.deepcopy(encoder)
    left = share * sum(parameter.numel() for parameter in body.parameters())
    for parameter in reversed(list(body.parameters())):
        left -= parameter.numel()
        parameter.requires_grad_(left >= 0)
    return ImageEncoder(body, encoder.mean, encoder.std)


def _targets(start: Learned, frozen: Embeddings) -> torch.Tensor:
    assert start.mix is not None
    return pseudo_labels(torch.tensor(start.logits(frozen.pool[start.pool_rows])), start.mix.shares)


def _finishing_seconds(plan: Plan, frozen: Embeddings) -> float:
    images = len(frozen.labeled) + len(frozen.pool) + len(frozen.val)
    return (
        1.1 * images * (plan.seconds_per_image or plan.embedder.engine.seconds_per_image()) + plan.learning_seconds + 3
    )

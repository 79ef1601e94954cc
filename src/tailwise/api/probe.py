"""`--mode probe`, the default: heads on a frozen pretrained backbone."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tailwise.analysis.evidence import build_evidence
from tailwise.api.frozen import Embeddings, classifier_of, embed_dataset
from tailwise.api.job import Fitted, Job, validation
from tailwise.api.plan import Plan, ProbeConfig, about, make_plan
from tailwise.augment.views import AugmentConfig
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.encoders.neck import Neck
from tailwise.probe.folds import WHOLE, Labels
from tailwise.probe.heads import Head, cross_validated, labels_only
from tailwise.probe.learner import DEFAULT_METHOD, learn
from tailwise.probe.verdict import compare
from tailwise.sources.features import FeatureSource, NoiseConfig
from tailwise.training.loop import train
from tailwise.training.recipe import Engine, Recipe
from tailwise.training.trainer import Setup

FEATURE_RECIPE = Recipe(steps=600, strong_views=1, schedule="cosine", rate=0.3)
SECONDS_PER_STEP = 0.004  # roughly, for the plan
Learner = Callable[[Embeddings], tuple[Head, str]]  # gives the head and the verdict


def fit_probe(job: Job) -> Fitted:
    method = job.options.method or DEFAULT_METHOD
    learner, training_seconds = _default(job) if method == DEFAULT_METHOD else _named(job, method)
    config = job.settings.apply("probe", ProbeConfig())
    job.settings.apply("augment", AugmentConfig())  # no image is augmented here, so every switch is off already
    job.settings.reject_unused()
    if job.deadline is not None:
        training_seconds = min(training_seconds, (job.deadline - time.monotonic()) / 3)
    embedding = replace(job, deadline=job.deadline and job.deadline - training_seconds)
    plan = make_plan(embedding, config)
    job.begin({"method": method, **plan.record()})
    expected = plan.embedding_seconds + plan.learning_seconds + training_seconds
    if job.deadline is not None:
        expected = min(expected, max(job.deadline - time.monotonic(), 1))
    log.info("Plan: %s on %s. Expect about %s.", method, plan.describe(len(job.dataset.pool)), about(expected))

    deadline = (embedding.deadline or math.inf) - plan.learning_seconds
    embeddings = embed_dataset(job.dataset, plan.embedder, plan.pool_rows, deadline)
    head, verdict = learner(embeddings)
    log.info("%s", verdict)
    return fitted(job, plan, embeddings, head, verdict, method)


def fitted(job: Job, plan: Plan, embeddings: Embeddings, head: Head, verdict: str, method: str) -> Fitted:
    dataset, engine = embeddings.dataset, plan.embedder.engine
    evidence = build_evidence(
        dataset,
        embeddings.labeled,
        memorised=False,
        out_of_fold=head.out_of_fold,
        verdict=verdict,
        **embeddings.outputs(head),
    )
    summary = {
        "method": method,
        "network": f"{plan.name}, pretrained, {engine.encoder.size} pixels, {engine.name}",
        "pool images used": len(embeddings.pool),
        "images newly embedded": plan.embedder.computed,
    }
    classifier = classifier_of(engine.encoder, head, dataset.classes, job.device)
    return Fitted(classifier=classifier, dataset=dataset, evidence=evidence, summary=summary)


def _default(job: Job) -> tuple[Learner, float]:
    if job.options.steps:
        raise UserError(f"{DEFAULT_METHOD} takes no steps in probe mode. Leave --steps out, or add --mode tune.")

    def learner(data: Embeddings) -> tuple[Head, str]:
        learned = learn(data.labeled, data.dataset.labels, data.pool, data.groups, job.options.seed, chosen=data.chosen)
        return learned, learned.verdict

    return learner, 0.0


def _named(job: Job, method: str) -> tuple[Learner, float]:
    """A method that is asked for by name is always the one saved. The verdict says how it compares."""
    settings, parts = job.settings, job.parts(method, pretrained=True)
    recipe = settings.apply("train", replace(FEATURE_RECIPE, steps=job.options.steps or FEATURE_RECIPE.steps))
    noise, engine = settings.apply("noise", NoiseConfig()), settings.apply("engine", Engine(compile="off"))

    def learner(data: Embeddings) -> tuple[Head, str]:
        labels = Labels.of(data.dataset.labels, data.groups, data.chosen, job.options.seed)
        baseline = labels_only(data.labeled, labels)

        def fit(fold: int) -> Tensor:
            rows, whole = labels.training(fold), fold == WHOLE
            present, classes = np.unique(labels.classes[rows], return_inverse=True)
            source = FeatureSource(np.concatenate([data.labeled[rows], data.pool]), job.device, noise)
            setup = Setup(
                source=source,
                labels=classes,
                num_classes=len(present),
                make_encoder=lambda: Neck(source.sample),
                parts=parts,
                recipe=recipe,
                engine=engine,
                seed=job.options.seed,
                pretrained=True,
            )
            now, fits_left = time.monotonic(), len(labels.fits) - labels.fits.index(fold)
            deadline = job.deadline and now + (job.deadline - 2 - now) / fits_left
            monitor = validation(data.val, data.dataset) if whole and len(data.val) else None
            trainer, _ = train(setup, job.out if whole else None, monitor=monitor, deadline=deadline)
            layer = trainer.final_head(with_encoder=True).requires_grad_(False)
            head = torch.zeros(1, layer.in_features + 1, len(labels.counts))
            head[0, -1] = -1e4  # a class whose only labels are held out
            head[0, :, present] = torch.cat([layer.weight.T, layer.bias[None]])
            return head

        head = cross_validated(fit, data.labeled, labels)
        comparison = compare(baseline.out_of_fold, head.out_of_fold, labels)
        return head, comparison.named_verdict(method, any(part.uses_pool for part in parts))

    return learner, (WHOLE + 1) * recipe.steps * SECONDS_PER_STEP

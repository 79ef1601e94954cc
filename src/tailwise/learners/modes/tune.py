"""Adapting the last part of a backbone."""

import math
from dataclasses import replace

import numpy as np

from tailwise.augment.views import AugmentConfig
from tailwise.core.devices import nominal_flops
from tailwise.learners.backbone_choice import ProbeConfig, choose_embedding, workload_of
from tailwise.learners.base import Learner
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.modes.job import Job, Plan, pretrained_plan, recorded_views
from tailwise.learners.plan import roughly
from tailwise.learners.trial import WithTrial
from tailwise.learners.tuned import TUNING_RECIPE, TuneConfig, TunedLearner
from tailwise.methods.registry import TAILWIND
from tailwise.methods.tailwind import TailwindConfig

TUNING_SECONDS = 1200.0  # with no time limit
EMBEDDING_SHARE = 0.14  # of the time for tuning, before the steps and again after them


def plan_tune(job: Job) -> Plan:
    options, settings, method = job.options, job.settings, job.options.method or TAILWIND
    training, tailwind = (
        job.training(method, TUNING_RECIPE, pretrained=True),
        settings.apply(TAILWIND, TailwindConfig()),
    )
    config, probe = settings.apply("tune", TuneConfig()), settings.apply("probe", ProbeConfig())
    augment, share = job.augment(AugmentConfig()), job.trial_share()
    settings.reject_unused()

    workload = workload_of(job.dataset, job.device, probe)
    seconds = (options.time_limit or TUNING_SECONDS) / (1 + share)
    embedding = choose_embedding(
        job.dataset, options, probe, job.device, workload, EMBEDDING_SHARE * seconds, job.earlier
    )
    recipe = training.recipe
    # A backward pass costs two forward ones, over the share of the weights that train.
    step_flops = (recipe.labeled_batch + recipe.pool_batch) * embedding.option.flops * (1 + 2 * config.share)
    step_seconds = step_flops / nominal_flops(job.device)
    if not (options.time_limit or options.steps or "train.steps" in settings.given):
        recipe = replace(
            recipe, steps=int(np.clip((1 - 2 * EMBEDDING_SHARE) * seconds / step_seconds, 1, recipe.steps))
        )
    closing = workload.closing_seconds
    frozen = FrozenLearner(embedding.embedder, tailwind, options.seed)
    tuned = TunedLearner(replace(training, recipe=recipe), embedding.embedder, config, tailwind, augment, closing)
    trial: list[Learner] = [frozen, replace(tuned, training=tuned.training.shortened(share), closing_seconds=1.0)]
    pool_limit = math.ceil(share * len(embedding.pool_rows))
    learner = (
        WithTrial(main=tuned, trial=trial, share=share, pool_limit=pool_limit, seed=options.seed) if share else tuned
    )
    needed = embedding.seconds + (1 + share) * (embedding.seconds + recipe.steps * step_seconds) + closing
    expected = roughly(min(needed, options.time_limit or math.inf))
    description = f"Plan: tune with {method} from {embedding.describe(workload.pool)}. Expect about {expected}."
    record = {"method": method, "steps": recipe.steps, "trial_share": share, **recorded_views(augment)}
    return pretrained_plan(job, embedding, [frozen, learner], record, description, closing)

"""Heads on a frozen backbone."""

import math

from tailwise.augment.views import AugmentConfig
from tailwise.core.errors import UserError
from tailwise.learners.backbone_choice import ProbeConfig, choose_embedding, workload_of
from tailwise.learners.base import Learner
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.modes.job import Job, Plan, pretrained_plan
from tailwise.learners.on_features import FEATURE_RECIPE, FeatureLearner
from tailwise.learners.plan import roughly, usable_seconds
from tailwise.methods.registry import TAILWIND
from tailwise.methods.tailwind import TailwindConfig
from tailwise.sources.features import NoiseConfig
from tailwise.stats.splits import FOLDS

FEATURE_STEP_SECONDS = 0.004  # roughly, on any device


def plan_probe(job: Job) -> Plan:
    options, settings, method = job.options, job.settings, job.options.method or TAILWIND
    training, tailwind, stepping = None, None, 0.0
    if method != TAILWIND:
        training, noise = job.training(method, FEATURE_RECIPE, pretrained=True), settings.apply("noise", NoiseConfig())
        stepping = min((FOLDS + 1) * training.recipe.steps * FEATURE_STEP_SECONDS, (options.time_limit or math.inf) / 3)
    elif options.steps:
        raise UserError(f"{TAILWIND} takes no steps in probe mode. Leave --steps out, or add --mode tune.")
    else:
        tailwind = settings.apply(TAILWIND, TailwindConfig())
    config = settings.apply("probe", ProbeConfig())
    settings.apply("augment", AugmentConfig())  # no image is augmented here, so every switch is off already
    settings.reject_unused()

    workload = workload_of(job.dataset, job.device, config)
    spare = workload.closing_seconds + stepping
    seconds = options.time_limit and usable_seconds(options.time_limit, spare)
    embedding = choose_embedding(job.dataset, options, config, job.device, workload, seconds, job.earlier)
    learners: list[Learner] = [FrozenLearner(embedding.embedder, tailwind, options.seed)]
    if training:
        learners.append(FeatureLearner(training, embedding.embedder, noise))
    expected = roughly(min(embedding.seconds + spare, options.time_limit or math.inf))
    description = f"Plan: {method} on {embedding.describe(workload.pool)}. Expect about {expected}."
    return pretrained_plan(job, embedding, learners, {"method": method}, description, spare)

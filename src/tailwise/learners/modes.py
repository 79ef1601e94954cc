"""What each `--mode` stands for: how the images are read, and which learners run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from tailwise.augment.views import AugmentConfig
from tailwise.core.devices import count_flops, nominal_flops
from tailwise.core.errors import UserError
from tailwise.core.options import Options, model_title
from tailwise.core.records import PAPER_STEPS
from tailwise.core.settings import Settings
from tailwise.data.dataset import Dataset
from tailwise.encoders.image import scratch_body
from tailwise.learners.backbone_choice import Embedding, ProbeConfig, choose_embedding, workload_of
from tailwise.learners.base import Budget, Data, Learner
from tailwise.learners.flips import flips_keep_classes
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.on_features import FEATURE_RECIPE, FeatureLearner
from tailwise.learners.plan import roughly
from tailwise.learners.reading import read_embeddings, read_pixels
from tailwise.learners.scratch import ScratchLearner
from tailwise.learners.training import Training
from tailwise.learners.trial import TrialConfig, WithTrial
from tailwise.learners.tuned import TUNING_RECIPE, TuneConfig, TunedLearner
from tailwise.methods.composite import configure
from tailwise.methods.registry import TAILWIND, resolve
from tailwise.methods.tailwind import TailwindConfig
from tailwise.sources.features import NoiseConfig
from tailwise.stats.splits import FOLDS
from tailwise.training.presets import PRESETS
from tailwise.training.recipe import EngineConfig, Recipe

FEATURE_STEP_SECONDS = 0.004  # roughly, on any device
TUNING_SECONDS = 1200.0  # with no time limit
EMBEDDING_SHARE = 0.14  # of the time for tuning, before the steps and again after them
TRIAL_BYTES = 2**29  # of pool images that a trial run may copy
SCRATCH_SIZE = 32  # pixels
STEP_PASSES = 6  # forward passes that an image costs a small network in a step: three, and as much again for all else


@dataclass(frozen=True)
class Plan:
    read: Callable[[Budget], Data]
    learners: list[Learner]
    record: dict[str, Any]  # what was chosen, for run.json
    description: str
    summary: Callable[[Data], dict[str, Any]]  # for the report, once the learners have run


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    options: Options
    settings: Settings
    device: torch.device
    earlier: dict[str, Any] | None  # the plan's record, if the run is being resumed

    def plan(self) -> Plan:
        return {"probe": _probe, "tune": _tune, "scratch": _scratch}[self.options.mode](self)

    def trial_share(self) -> float:
        share = self.settings.apply("trial", TrialConfig()).share
        return self.earlier.get("trial_share", 0.0) if self.earlier else share  # 0.1.0 ran none

    def augment(self, defaults: AugmentConfig, *, published: bool = False) -> AugmentConfig:
        """The labels say whether to flip, unless the user or a published recipe does."""
        if self.earlier:
            defaults = replace(defaults, flip=self.earlier.get("flip", True))  # 0.1.0 recorded none
        elif not published and "augment.flip" not in self.settings.given:
            defaults = replace(defaults, flip=flips_keep_classes(self.dataset))
        return self.settings.apply("augment", defaults)

    def training(self, method: str, recipe: Recipe, *, pretrained: bool) -> Training:
        parts = {} if pretrained and method == TAILWIND else configure(method, self.settings, pretrained=pretrained)
        if not len(self.dataset.pool) and any(part.uses_pool for part in parts):
            raise UserError(f"{method} learns from unlabeled images. Add --unlabeled, or leave --method out.")
        return Training(
            method=method,
            parts=parts,
            recipe=self.settings.apply("train", replace(recipe, steps=self.options.steps or recipe.steps)),
            engine=self.settings.apply("engine", EngineConfig(compile="off" if pretrained else "auto")),
            seed=self.options.seed,
        )


def _probe(job: Job) -> Plan:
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
    seconds = options.time_limit and 0.9 * (options.time_limit - spare) - 5  # a margin, and loading the backbone
    embedding = choose_embedding(job.dataset, options, config, job.device, workload, seconds, job.earlier)
    learners: list[Learner] = [FrozenLearner(embedding.embedder, tailwind, options.seed)]
    if training:
        learners.append(FeatureLearner(training, embedding.embedder, noise))
    expected = roughly(min(embedding.seconds + spare, options.time_limit or math.inf))
    description = f"Plan: {method} on {embedding.describe(workload.pool)}. Expect about {expected}."
    return _pretrained_plan(job, embedding, learners, {"method": method}, description, spare)


def _tune(job: Job) -> Plan:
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
    record = {"method": method, "steps": recipe.steps, "trial_share": share, "flip": augment.flip}
    return _pretrained_plan(job, embedding, [frozen, learner], record, description, closing)


def _pretrained_plan(
    job: Job, embedding: Embedding, learners: list[Learner], record: dict[str, Any], description: str, spare: float
) -> Plan:
    embedder, option = embedding.embedder, embedding.option

    def summary(data: Data) -> dict[str, Any]:
        network = f"{model_title(option.name)}, pretrained, {option.size} pixels, {embedder.engine.name}"
        return {"network": network, "pool images used": len(data.pool), "images newly embedded": embedder.computed}

    def read(budget: Budget) -> Data:
        return read_embeddings(job.dataset, embedder, embedding.pool_rows, budget.deadline(spare))

    return Plan(read, learners, record | embedding.record(), description, summary)


def _scratch(job: Job) -> Plan:
    options, dataset, size = job.options, job.dataset, job.options.img_size or SCRATCH_SIZE
    # ACR's strong adjustment needs its own recipe's slow start: under the fast one it can collapse.
    name = options.recipe or ("paper" if "acr" in (part.name for part in resolve(options.method or "la")) else "fast")
    preset, steps = PRESETS[name], PAPER_STEPS
    if name == "fast" and not options.time_limit:  # about 120 passes over the images; many more gain nothing
        images = len(dataset.labeled) + len(dataset.pool)
        steps = int(np.clip(0.6 * images, 2500, 24_000 if job.device.type == "cuda" else 6000))
    method = options.method or (preset.method if len(dataset.pool) else "la")
    training = job.training(method, replace(preset.recipe, steps=steps), pretrained=False)
    augment, share = job.augment(preset.augment, published=name == "paper"), job.trial_share()
    job.settings.reject_unused()

    recipe, network = training.recipe, options.model or (job.earlier or {}).get("network")
    with torch.device("meta"):  # an unknown name is refused before the images are decoded
        smallest = scratch_body(network or preset.sizes[0].network)
    if not network:
        steps, timed = recipe.steps, False
        if options.time_limit and not options.steps:
            image_flops = count_flops(smallest, torch.zeros(1, 3, max(size, 16), max(size, 16), device="meta"))
            step_flops = STEP_PASSES * (recipe.labeled_batch + recipe.pool_batch) * image_flops
            steps, timed = (
                min(steps, int(options.time_limit / (1 + share) * nominal_flops(job.device) / step_flops)),
                True,
            )
        network = preset.network_for(steps, len(dataset.classes), len(dataset.pool), timed=timed)
    main = ScratchLearner(training, network, augment, job.device)
    trial, labels_only = replace(main, training=training.shortened(share), closing_seconds=0.0), None
    if any(part.uses_pool for part in training.parts):
        labels_only = replace(
            trial, training=replace(trial.training, method="la", parts=configure("la"), recipe=recipe)
        )
    measured = WithTrial(
        main=main,
        trial=[trial],
        labels_only=labels_only,
        share=share,
        pool_limit=TRIAL_BYTES // (3 * size**2),
        seed=options.seed,
    )
    record = {"recipe": name, "method": method, "network": network, "img_size": size}
    return Plan(
        read=lambda budget: read_pixels(dataset, size),
        learners=[measured if share else main],
        record=record | {"trial_share": share, "flip": augment.flip},
        description=f"Training {method} on {network} from scratch, at {size} pixels, on {job.device}.",
        summary=lambda data: {"recipe": name},
    )

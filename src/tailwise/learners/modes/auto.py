"""The default: a frozen backbone, blended with a small tuned network."""

import math
from dataclasses import replace

import torch

from tailwise.augment.views import AugmentConfig
from tailwise.core import ranks
from tailwise.core.devices import nominal_flops
from tailwise.core.errors import UnavailableWeights
from tailwise.core.options import model_title
from tailwise.core.progress import log
from tailwise.encoders.pretrained import SMALL
from tailwise.learners.backbone_choice import Embedding, ProbeConfig, choose_embedding, workload_of
from tailwise.learners.base import Learner
from tailwise.learners.blend_weights import TRIAL_BATCH
from tailwise.learners.blended import BlendedLearner
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.modes.job import Job, Plan, pretrained_plan, recorded_views
from tailwise.learners.network_plan import AutoConfig, plan_network
from tailwise.learners.pilot import small_backbone_suffices
from tailwise.learners.plan import SMALLEST_USUAL, Workload, roughly, usable_seconds
from tailwise.learners.probe.emphasis import MOST_CLASSES
from tailwise.learners.small_network import NETWORK_RECIPE, SmallNetwork
from tailwise.methods.registry import TAILWIND
from tailwise.methods.tailwind import TailwindConfig
from tailwise.sources.memo import PixelMemo
from tailwise.training.recipe import EngineConfig

NETWORK_SHARE = 0.55  # of a time limit, for the small network
LEAST_SECONDS = 20.0  # in less, the network could not show what it is worth


def plan_auto(job: Job) -> Plan:
    options, settings, method = job.options, job.settings, job.options.method or TAILWIND
    config, probe = settings.apply("auto", AutoConfig()), settings.apply("probe", ProbeConfig())
    workload, earlier = workload_of(job.dataset, job.device, probe), job.earlier or {}
    closing = workload.closing_seconds
    seconds = options.time_limit and usable_seconds(options.time_limit, closing)
    planned = plan_network(
        images=workload.labeled + workload.pool,
        device_flops=ranks.count() * nominal_flops(job.device, float32=True),
        seconds=seconds and NETWORK_SHARE * seconds,
        side=earlier.get("side", config.side),
        steps=earlier.get("steps", options.steps),
    )
    # On a processor, the gradients of depthwise convolutions are slower in bfloat16.
    engine = EngineConfig(precision="float32" if job.device.type == "cpu" else "auto", compile="off")
    recipe = NETWORK_RECIPE if workload.pool else replace(NETWORK_RECIPE, labeled_batch=TRIAL_BATCH)
    training = job.training(method, replace(recipe, steps=planned.steps), pretrained=True, engine=engine)
    tailwind, augment = settings.apply(TAILWIND, TailwindConfig()), job.augment(AugmentConfig())
    settings.reject_unused()

    has_time = not seconds or NETWORK_SHARE * seconds >= LEAST_SECONDS or bool(options.steps)
    if seconds and has_time:
        seconds -= min(planned.seconds, NETWORK_SHARE * seconds)
    embedding = _small_if_enough(job, probe, workload, planned.pool) or choose_embedding(
        job.dataset, options, probe, job.device, workload, seconds, job.earlier
    )
    embedder, size = embedding.embedder, embedding.option.size
    learners: list[Learner] = [FrozenLearner(embedder, tailwind, options.seed)]
    description, needed = f"Plan: {method} on {embedding.describe(workload.pool)}", embedding.seconds + closing
    if has_time and (network := _load(config.network, size, planned.side, augment, job.device)):
        memo = PixelMemo(size, network.body.shrink)
        embedder.decode = memo.record
        blended = BlendedLearner(
            network=network,
            backbone=embedder,
            training=training,
            trial_steps=planned.trial_steps,
            most_pool=planned.pool,
            memo=memo,
            closing_seconds=closing,
        )
        learners.append(blended)
        description += f"; then a small network, tuned at {network.body.side} pixels if it proves useful"
        needed += planned.seconds
    description += f". Expect about {roughly(min(needed, options.time_limit or math.inf))}."
    record = {"method": method, "side": planned.side, "steps": planned.steps, **recorded_views(augment)}
    return pretrained_plan(job, embedding, learners, record, description, closing)


def _small_if_enough(job: Job, probe: ProbeConfig, workload: Workload, pool: int) -> Embedding | None:
    """None where a larger backbone pays, is quick enough, or is the user's to choose."""
    options = job.options
    is_chosen = options.model or options.img_size or options.time_limit or job.earlier
    if is_chosen or job.device.type != "cpu" or workload.classes > MOST_CLASSES:
        return None
    options, probe = replace(options, model=SMALL, img_size=SMALLEST_USUAL), replace(probe, pool=probe.pool or pool)
    try:
        small = choose_embedding(job.dataset, options, probe, job.device, workload, None, None)
    except UnavailableWeights:
        return None
    return small if small_backbone_suffices(job.dataset, small) else None


def _load(name: str, size: int, side: int, augment: AugmentConfig, device: torch.device) -> SmallNetwork | None:
    try:
        return SmallNetwork.load(name, size, min(side, size), augment, device)
    except UnavailableWeights:
        log.warning(
            "%s could not be downloaded, so the frozen model stands alone. --set auto.network=FILE gives its weights.",
            model_title(name),
        )
        return None

"""A network from random weights."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tailwise.core.devices import count_flops, nominal_flops
from tailwise.core.options import SCRATCH_SIZE
from tailwise.core.records import PAPER_STEPS
from tailwise.encoders.image import is_built_in, scratch_body
from tailwise.learners.modes.job import Job, Plan, recorded_views
from tailwise.learners.reading import read_pixels
from tailwise.learners.scratch import ScratchLearner
from tailwise.learners.trial import WithTrial
from tailwise.methods.composite import configure
from tailwise.methods.registry import resolve
from tailwise.training.presets import PRESETS

TRIAL_BYTES = 2**29  # of pool images that a trial run may copy
# The fast recipe's Muon rescales every filter, which suits only the built-in networks. These are AdamW's usual values.
ANY_NETWORK: dict[str, Any] = {"optimizer": "adamw", "rate": 1e-3, "head_rate": 1.0, "warmup": 0.05}
STEP_PASSES = 6  # forward passes that an image costs a small network in a step: three, and as much again for all else


def plan_scratch(job: Job) -> Plan:
    options, dataset, size = job.options, job.dataset, job.options.img_size or SCRATCH_SIZE
    # Whoever names ACR and no recipe gets the paper's.
    name = options.recipe or ("paper" if "acr" in (part.name for part in resolve(options.method or "la")) else "fast")
    preset, steps = PRESETS[name], PAPER_STEPS
    if name == "fast" and not options.time_limit:  # about 120 passes over the images; many more gain nothing
        images = len(dataset.labeled) + len(dataset.pool)
        steps = int(np.clip(0.6 * images, 2500, 24_000 if job.device.type == "cuda" else 6000))
    method = options.method or (preset.method if len(dataset.pool) else "la")
    network = options.model or (job.earlier or {}).get("network")
    changes = ANY_NETWORK if name == "fast" and network and not is_built_in(network) else {}
    recipe = replace(preset.recipe_for(options.model), steps=steps, **changes)
    training = job.training(method, recipe, pretrained=False, fast=name == "fast")
    augment, share = job.augment(preset.augment, published=name == "paper"), job.trial_share()
    job.settings.reject_unused()

    recipe = training.recipe
    if not options.has_own_network:  # an unknown name is refused before the images are decoded
        with torch.device("meta"), torch.random.fork_rng(devices=[]):
            smallest = scratch_body(network or preset.sizes[0].network, size)
    if not network:
        steps, timed = recipe.steps, False
        if options.time_limit and not options.steps:
            image = torch.zeros(1, 3, max(size, 16), max(size, 16), device="meta")
            image_flops = count_flops(smallest.eval(), image)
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
    record = {"recipe": name, "method": method, "network": str(network), "img_size": size}
    start = f"with its {options.model.body.width} features" if options.has_own_network else "from scratch"
    return Plan(
        read=lambda budget: read_pixels(dataset, size),
        learners=[measured if share else main],
        record=record | {"trial_share": share, **recorded_views(augment)},
        description=f"Training {method} on {network} {start}, at {size} pixels, on {job.device}.",
        summary=lambda data: {"recipe": name},
    )

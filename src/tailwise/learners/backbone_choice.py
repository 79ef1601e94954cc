"""Loading the backbone that the plan picks, and drawing its sample of the pool."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from tailwise.core import ranks
from tailwise.core.devices import count_flops, nominal_flops
from tailwise.core.errors import UserError
from tailwise.core.options import Options, model_title
from tailwise.core.progress import log
from tailwise.core.settings import setting
from tailwise.data.dataset import Dataset
from tailwise.data.decode import content_keys
from tailwise.data.limits import UnreadableImage
from tailwise.encoders.int8 import int8_available
from tailwise.encoders.pretrained import BASE, SMALL
from tailwise.learners.plan import SMALLEST_USUAL, BackboneOption, Workload, plan_embedding, transformer_flops
from tailwise.sources.embed import Embedder

LADDER = ((BASE, 224), (BASE, 168), (SMALL, 224), (SMALL, 168), (SMALL, 112))  # the strongest first
WIDTHS = {SMALL: 384, BASE: 768}


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    pool: int = setting(0, 0)  # pool images to embed; 0 takes as many as the time allows
    int8: bool = True  # run a transformer in 8-bit integers on x86 CPUs


@dataclass(frozen=True)
class Embedding:
    """Which images go through which backbone."""

    option: BackboneOption
    embedder: Embedder
    pool_rows: np.ndarray  # in random order
    seconds: float  # expected, for the images that are not in the cache

    def record(self) -> dict[str, Any]:
        return {
            "model": model_title(self.option.name),
            "img_size": self.option.size,
            "pool_images": len(self.pool_rows),
        } | ({"middle": middle} if (middle := self.embedder.encoder.middle) else {})

    def describe(self, pool_size: int) -> str:
        count, engine = len(self.pool_rows), self.embedder.engine
        pool = (
            f"{count:,} of the pool's {pool_size:,} images, drawn at random" if count < pool_size else "the whole pool"
        )
        backbone = f"{model_title(self.option.name)} at {self.option.size} pixels, in {engine.name} on {engine.device}"
        return f"{backbone}, with the labeled images" + (f" and {pool}" if pool_size else "")


def workload_of(dataset: Dataset, device: torch.device, config: ProbeConfig) -> Workload:
    images, sizes = dataset.pool if len(dataset.pool) else dataset.labeled, [1]
    for row in np.argsort(content_keys(images))[:16].tolist():
        with suppress(UnreadableImage):
            sizes.append(len(images.read(row)))
    return Workload(
        labeled=len(dataset.labels) + len(dataset.val_labels),
        pool=len(dataset.pool),
        classes=len(dataset.classes),
        file_bytes=1 << int(np.log2(np.median(sizes))),  # coarse, so that a few more files seldom change the plan
        device_flops=ranks.count() * nominal_flops(device, int8=config.int8 and int8_available()),
        cores=ranks.count() * torch.get_num_threads(),
    )


def choose_embedding(
    dataset: Dataset,
    options: Options,
    config: ProbeConfig,
    device: torch.device,
    workload: Workload,
    seconds: float | None,
    earlier: dict[str, Any] | None,
) -> Embedding:
    """`earlier` is the record of a run that is resumed, perhaps on another device."""
    from tailwise.encoders.backbones import find_backbone  # imports timm, which a run from scratch does without

    model, size, count = options.model, options.img_size, config.pool
    if earlier:
        model, size, count = model or earlier["model"], earlier["img_size"], earlier["pool_images"]
    ladder = [
        (model or name, size or pixels)
        for name, pixels in LADDER
        if (options.time_limit or pixels >= SMALLEST_USUAL) and (options.mode != "tune" or name == SMALL)
    ]
    backbone, encoder = model and find_backbone(model), None
    if backbone and (size or "dinov2" not in backbone.architecture):
        encoder = backbone.load(size or backbone.native_size)
        flops = count_flops(encoder, torch.zeros(1, 3, encoder.size, encoder.size))
        choices = [BackboneOption(str(model), encoder.size, flops)]
    else:
        width = backbone.weights["cls_token"].shape[-1] if backbone and backbone.weights else WIDTHS[SMALL]
        choices = [
            BackboneOption(*rung, transformer_flops(WIDTHS.get(rung[0], width), rung[1])) for rung in set(ladder)
        ]
        choices.sort(key=lambda choice: -choice.flops)
    option, planned = plan_embedding(workload, choices, seconds, count)
    try:
        backbone = backbone or find_backbone(option.name)
    except UserError:
        if option.name != BASE:
            raise
        option, planned = plan_embedding(workload, [each for each in choices if each.name == SMALL], seconds, count)
        backbone = find_backbone(SMALL)
        log.info("%s could not be downloaded, so the smaller %s takes its place.", BASE, SMALL)
    encoder = encoder or backbone.load(option.size)
    encoder = encoder.with_middle(not earlier or "middle" in earlier)  # the checkpoints of 0.1.0 have a narrower head
    encoder.spec["int8"] = config.int8
    embedder = Embedder(encoder, device, dataset.decoding)

    # Content hashes are as good as random, and give a growing pool or a second fit the same sample.
    pool_rows = np.argsort(content_keys(dataset.pool), kind="stable")[:planned]
    new = ~embedder.cached(replace(dataset, pool=dataset.pool.take(pool_rows)).images)
    return Embedding(option, embedder, pool_rows, new.sum() * workload.seconds_per_image(option))

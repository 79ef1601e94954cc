"""Choosing the backbone, the image size and how much of the pool to embed, from the data's size and the device."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch

from tailwise.analysis.evidence import POOL_SAMPLE
from tailwise.api.job import Job, model_title
from tailwise.api.plan_memory import Choice, PlanMemory, Rung
from tailwise.core import ranks
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.core.settings import setting
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys, decode_batches
from tailwise.encoders.backbones import BASE, SMALL, Backbone, find_backbone
from tailwise.encoders.engine import Engine
from tailwise.encoders.pretrained import Pretrained
from tailwise.encoders.transformer import Shape
from tailwise.probe.learner import pool_limit
from tailwise.sources.embed import Embedder

LADDER: tuple[Rung, ...] = ((BASE, 224), (BASE, 168), (SMALL, 224), (SMALL, 168), (SMALL, 112))  # the strongest first
SMALLEST_USUAL = 168  # under it accuracy drops by several points, so only a time limit leads there
USUAL_SECONDS = 220.0
WANTED_POOL = 3000  # images that a stronger rung must leave time for
# With many classes a stronger backbone buys more than the pool does, so the fit takes longer and wants less of it.
MANY_CLASSES, MANY_CLASSES_SECONDS, MANY_CLASSES_POOL = 50, 480.0, 1500
LEAST_POOL = 500
_WIDTHS = {SMALL: 384, BASE: 768}


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    pool: int = setting(0, 0)  # pool images to embed; 0 takes as many as the time allows
    int8: bool = True  # run a transformer in 8-bit integers on x86 CPUs


@dataclass(frozen=True)
class Plan:
    name: str
    embedder: Embedder
    pool_rows: np.ndarray  # to embed, in random order
    seconds_per_image: float
    embedding_seconds: float  # for the images that are not in the cache
    learning_seconds: float

    def record(self) -> dict[str, str | int]:
        return {"model": self.name, "img_size": self.embedder.encoder.size, "pool_images": len(self.pool_rows)}

    def describe(self, pool_size: int) -> str:
        engine, count = self.embedder.engine, len(self.pool_rows)
        pool = (
            f"{count:,} of the pool's {pool_size:,} images, drawn at random" if count < pool_size else "the whole pool"
        )
        return (
            f"{self.name} at {engine.encoder.size} pixels, in {engine.name} on {engine.device}, with the labeled images"
            + (f" and {pool}" if pool_size else "")
        )


def make_plan(job: Job, config: ProbeConfig, ladder: tuple[Rung, ...] = LADDER, seconds: float | None = None) -> Plan:
    """A plan whose embedding takes about `seconds`; by default, what the time limit or a few minutes allow."""
    dataset, open_ended = job.dataset, seconds is None
    many = open_ended and len(dataset.classes) >= MANY_CLASSES
    required = Catalog.concat([dataset.labeled, dataset.val or Catalog()])
    learning = _learning_seconds(job)
    if seconds is None and job.deadline is not None:
        seconds = 0.9 * (job.deadline - time.monotonic() - learning) - 3
    elif seconds is None:
        seconds = MANY_CLASSES_SECONDS if many else USUAL_SECONDS
    memory, earlier = PlanMemory(job, config), job.earlier_plan
    recalled = None if earlier else memory.recall()
    decoding = _decoding_seconds(dataset.pool if len(dataset.pool) else required)
    if earlier:
        name, size = job.options.model or earlier["model"], earlier["img_size"]
        backbone = find_backbone(name)
    else:
        wanted = min(len(dataset.pool), config.pool or (MANY_CLASSES_POOL if many else WANTED_POOL))
        allowed = (seconds / (len(required) + wanted) - decoding, seconds / len(required) - decoding)
        name, backbone, size = _choose(job, config, (recalled.rung,) if recalled else ladder, *allowed)
    encoder = backbone.load(size)
    encoder.spec["int8"] = config.int8
    embedder = Embedder(encoder, job.device)

    # Content hashes are as good as random, and give a growing pool or a second fit the same sample.
    keys = content_keys(dataset.pool)
    order = np.argsort(keys, kind="stable")[: max(POOL_SAMPLE, config.pool)]
    places = keys[order] / 2.0**64
    missing = ~embedder.cached(Catalog.concat([required, dataset.pool.take(order)]))
    count = earlier["pool_images"] if earlier else config.pool or (recalled.count(places) if recalled else None)
    idle = count is not None and not missing[: len(required) + count].any()
    (busy,) = ranks.highest(not idle)
    (micros,) = ranks.highest(math.ceil(1e6 * (embedder.engine.seconds_per_image() + decoding)) if busy else 0)
    if count is None:
        (count,) = ranks.highest(int(np.clip(seconds * 1e6 / micros - len(required), LEAST_POOL, POOL_SAMPLE)))
    if not earlier:
        last = 0.999 * places[count] if count < len(places) else 1.0  # rounding to float16 must not raise it
        memory.note(recalled or Choice((name, size), min(count, POOL_SAMPLE), last))
    beyond = missing[len(required) + count :]
    if open_ended and len(beyond) and not (earlier or config.pool) and beyond.mean() < 0.02:
        count = len(order)  # `count` or `predict` has embedded the rest already
    (count,) = ranks.highest(min(count, len(order)))
    to_embed = int(missing[: len(required) + count].sum())
    return Plan(model_title(name), embedder, order[:count], micros / 1e6, to_embed * micros / 1e6, learning)


def about(seconds: float) -> str:
    return f"{5 * math.ceil(seconds / 5)} seconds" if seconds < 90 else f"{round(seconds / 60)} minutes"


def _choose(
    job: Job, config: ProbeConfig, rungs: tuple[Rung, ...], allowed: float, allowed_without_pool: float
) -> tuple[str, Backbone, int]:
    """The first rung that takes no more than `allowed` seconds an image, or else the last."""
    model, size = job.options.model, job.options.img_size
    given = None if model is None else find_backbone(model)
    if model and given and (size or "dinov2" not in given.architecture):
        return model, given, size or given.native_size
    if job.deadline is None and len(rungs) > 1:
        rungs = tuple(rung for rung in rungs if rung[1] >= SMALLEST_USUAL)
    width = given and given.weights and given.weights["cls_token"].shape[-1]
    rungs = tuple(dict.fromkeys((model or name, size or pixels) for name, pixels in rungs))
    if model:
        rungs = tuple(sorted(rungs, reverse=True))
    if len(rungs) > 1:
        pace = _seconds_per_operation(job.device, config)
        costs = [pace * _operations(width or _WIDTHS.get(name, 384), pixels) for name, pixels in rungs]
        fits = [cost <= allowed for cost in costs]
        if rungs[-1][1] < SMALLEST_USUAL:  # the pool cannot make up for so few pixels, so it gives way first
            fits[-2] = costs[-2] <= allowed_without_pool
        (first,) = ranks.highest([*fits[:-1], True].index(True))
        rungs = rungs[first:]
    name, size = rungs[0]
    try:
        return name, given or find_backbone(name), size
    except UserError:
        if name != BASE:
            raise
        size = max((pixels for other, pixels in rungs if other == SMALL), default=size)
        backbone = find_backbone(SMALL)
        log.info("%s could not be downloaded, so the smaller %s takes its place.", BASE, SMALL)
        return SMALL, backbone, size


def _operations(width: int, size: int, depth: int = 12) -> float:
    tokens = (size // 14) ** 2 + 1
    # The constants stand for the patch embedding and for all but the matrices. They were fitted to timings.
    return (depth + 0.6) * tokens * width * (12 * width + 4 * tokens + 4000)


def _seconds_per_operation(device: torch.device, config: ProbeConfig) -> float:
    """Timed on a few blocks with no weights, so that nothing is downloaded in vain."""
    depth, size = 3, SMALLEST_USUAL
    shape = Shape(width=_WIDTHS[SMALL], depth=depth, heads=6, hidden=1536, patch=14, positions=(size // 14) ** 2)
    spec = {"transformer": shape._asdict(), "size": size, "mean": [0], "std": [1], "int8": config.int8}
    with torch.random.fork_rng(devices=[]):
        return Engine(Pretrained(spec), device).seconds_per_image() / _operations(_WIDTHS[SMALL], size, depth)


def _decoding_seconds(catalog: Catalog) -> float:
    sample = catalog.take(np.arange(0, len(catalog), math.ceil(len(catalog) / 16)))
    list(decode_batches(sample.take([0]), 224, 1))  # the first image also loads its decoder
    start = time.perf_counter()
    list(decode_batches(sample, 224, len(sample)))
    return (time.perf_counter() - start) / len(sample)


def _learning_seconds(job: Job) -> float:
    """A rough figure for all but embedding: starting up, fitting the heads, saving and writing the report."""
    classes = len(job.dataset.classes)
    rows = 4 * len(job.dataset.labels) + min(len(job.dataset.pool), pool_limit(classes))
    return 7 + rows * (classes + 100) * 1.5e-6

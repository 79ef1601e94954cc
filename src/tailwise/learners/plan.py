"""Choosing the backbone, the image size and how much of the pool to embed.

These are pure functions of sizes, the kind of device and the budget. They read no clock and no cache, so that a command
gives the same model on an idle or a busy machine.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tailwise.learners.frozen import pool_limit

USUAL_SECONDS = 220.0
WANTED_POOL = 3000  # images that a stronger backbone must leave time for
# With many classes a stronger backbone buys more than the pool does, so the fit takes longer and wants less of it.
MANY_CLASSES, MANY_CLASSES_SECONDS, MANY_CLASSES_POOL = 50, 480.0, 1500
LEAST_POOL = 500  # fewer say too little about its prior
SMALLEST_USUAL = 168  # pixels; under it accuracy drops by several points, so only a time limit leads there
FILE_SECONDS, BYTE_SECONDS = 1e-4, 1e-8  # of one core, to decode a file and each of its bytes
START_SECONDS = 7.0  # to import, list, save and write the report


class BackboneOption(NamedTuple):
    name: str
    size: int
    flops: float  # for one image


@dataclass(frozen=True, kw_only=True)
class Workload:
    labeled: int  # with the validation images
    pool: int
    classes: int
    file_bytes: int  # of a typical image
    device_flops: float
    cores: int

    def seconds_per_image(self, option: BackboneOption) -> float:
        return option.flops / self.device_flops + (FILE_SECONDS + BYTE_SECONDS * self.file_bytes) / self.cores

    @property
    def closing_seconds(self) -> float:
        """A rough figure for all but embedding and training steps. The heads' cost was fitted to timings."""
        rows = 4 * self.labeled + min(self.pool, pool_limit(self.classes))
        return START_SECONDS + rows * (self.classes + 100) * 1.5e-6


def transformer_flops(width: int, size: int) -> float:
    """Of a 12-block DINOv2. The constants stand for the patch embedding and all but the matrices, and fit timings."""
    tokens = (size // 14) ** 2 + 1
    return 12.6 * tokens * width * (12 * width + 4 * tokens + 4000)


def plan_embedding(
    workload: Workload, options: Sequence[BackboneOption], seconds: float | None, pool_images: int = 0
) -> tuple[BackboneOption, int]:
    """The first of `options` that fits in `seconds`, or else the last, and how many pool images fill them."""
    many = seconds is None and workload.classes >= MANY_CLASSES
    if seconds is None:
        seconds = MANY_CLASSES_SECONDS if many else USUAL_SECONDS
    wanted = min(workload.pool, pool_images or (MANY_CLASSES_POOL if many else WANTED_POOL))
    chosen = options[-1]
    for option, weaker in itertools.pairwise(options):
        # The pool cannot make up for too few pixels, so it gives way first.
        images = workload.labeled + (wanted if weaker.size >= SMALLEST_USUAL else 0)
        if images * workload.seconds_per_image(option) <= seconds:
            chosen = option
            break
    room = int(seconds / workload.seconds_per_image(chosen)) - workload.labeled
    return chosen, min(workload.pool, pool_images or min(max(room, LEAST_POOL), pool_limit(workload.classes)))


def usable_seconds(time_limit: float, reserved: float) -> float:
    """Less a margin, and the time to load the backbone."""
    return max(0.9 * (time_limit - reserved) - 5, 1e-3)


def roughly(seconds: float) -> str:
    return f"{5 * math.ceil(seconds / 5)} seconds" if seconds < 90 else f"{round(seconds / 60)} minutes"

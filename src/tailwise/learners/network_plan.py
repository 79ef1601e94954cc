"""How large the small network's images are, and how long it trains: a pure function, like the rest of the plan."""

from dataclasses import dataclass

from tailwise.core.settings import setting
from tailwise.learners.blend_weights import TRIAL_BATCH, TRIAL_FOLDS
from tailwise.learners.small_network import NETWORK, NETWORK_RECIPE

SIDES = {96: 0, 128: 4000, 160: 8000}  # pixels, and the steps from which they pay more than further steps do
PASS_FLOPS = 4.2e8  # what training on one image of 96 pixels costs in time, with its share of scoring the pool
USUAL_SECONDS = 100.0  # 560 steps on two cores, so that a refit from cached embeddings takes about two minutes
TRIAL_SHARE, MOST_TRIAL_STEPS = 0.25, 600  # of the work; the trials are not resumed, so they stay short
PASSES_PER_IMAGE, TIMED_PASSES_PER_IMAGE = 100, 400  # more would only be memorised
MOST_STEPS = 20_000
POOL_PASSES, LEAST_POOL = 4, 3000  # a larger pool would hardly be seen once in a round


@dataclass(frozen=True, kw_only=True)
class AutoConfig:
    network: str = NETWORK  # a timm name or a weights file
    side: int = setting(0, 0, 1024)  # pixels; 0 leaves it to the plan


@dataclass(frozen=True)
class NetworkPlan:
    side: int
    steps: int
    trial_steps: int
    pool: int
    seconds: float


def plan_network(images: int, device_flops: float, seconds: float | None, side: int, steps: int | None) -> NetworkPlan:
    """`side` and `steps` are the user's, if any."""
    batch = NETWORK_RECIPE.labeled_batch + NETWORK_RECIPE.pool_batch

    def step_seconds(side: int) -> float:
        return batch * PASS_FLOPS * max(side / 96, 2 / 3) ** 2 / device_flops / (1 - TRIAL_SHARE)

    def affordable(side: int) -> int:
        return int((seconds or USUAL_SECONDS) / step_seconds(side))

    side = side or max(side for side, least in SIDES.items() if affordable(side) >= least)
    useful = images * (TIMED_PASSES_PER_IMAGE if seconds else PASSES_PER_IMAGE) // batch
    steps = steps or max(1, min(affordable(side), useful, MOST_STEPS))
    trial_steps = int(steps * batch * TRIAL_SHARE / (1 - TRIAL_SHARE) / (TRIAL_FOLDS * TRIAL_BATCH)) + 1
    pool = max(LEAST_POOL, steps * NETWORK_RECIPE.pool_batch // POOL_PASSES)
    return NetworkPlan(side, steps, min(trial_steps, MOST_TRIAL_STEPS), pool, steps * step_seconds(side))

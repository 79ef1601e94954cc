"""From embeddings to a linear head for equal classes: with the pool, without it, and the better of the two."""

from dataclasses import dataclass

import numpy as np
import torch

from tailwise.probe.folds import Labels
from tailwise.probe.heads import Head, labels_only
from tailwise.probe.mix import familiar_rows
from tailwise.probe.tailwind import tailwind
from tailwise.probe.verdict import Comparison, compare

DEFAULT_METHOD = "tailwind"
NO_POOL = "No pool image was used, so the saved model uses the labels alone."
FOREIGN_POOL = "No image of the pool is like the labeled ones, so the saved model uses the labels alone."


@dataclass(frozen=True, kw_only=True)
class Learned(Head):
    """The head that was kept, and how it was chosen."""

    baseline: Head  # from the labels alone
    pool_mix: np.ndarray | None = None
    comparison: Comparison | None = None
    verdict: str = NO_POOL


def pool_limit(classes: int) -> int:
    """How many pool rows are worth learning from. It also bounds the time and memory of a fit."""
    return int(np.clip(200 * classes, 12_000, 40_000))


@torch.no_grad()
def learn(
    features: np.ndarray,
    labels: np.ndarray,
    pool: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    seed: int = 0,
    *,
    chosen: np.ndarray | None = None,
) -> Learned:
    """`labels` run from 0, with no class missing. Rows with equal `groups` of 0 or more are held out together.

    `pool` may be a memory map of any length: a random sample of it is read.
    """
    held = Labels.of(labels, groups, chosen, seed)
    baseline = labels_only(features, held)
    if pool is None or not len(pool):
        return Learned(**vars(baseline), baseline=baseline)
    sample = np.random.default_rng(seed).permutation(len(pool))[: pool_limit(len(held.counts))]
    pool = pool[sample]
    pool = pool[familiar_rows(features, held, baseline, pool)]
    if not len(pool):
        return Learned(**vars(baseline), baseline=baseline, verdict=FOREIGN_POOL)
    head, mix = tailwind(features, held, pool, baseline)
    comparison = compare(baseline.out_of_fold, head.out_of_fold, held)
    return Learned(
        **vars(head if comparison.prefers_pool else baseline),
        baseline=baseline,
        pool_mix=mix,
        comparison=comparison,
        verdict=comparison.verdict(),
    )

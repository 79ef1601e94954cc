"""From embeddings to a linear head for equal classes: with the pool, without it, and the better of the two."""

from dataclasses import dataclass, field

import numpy as np
import torch

from tailwise.probe.folds import WHOLE, Labels
from tailwise.probe.heads import Head, labels_only
from tailwise.probe.mix import Mix, estimate_mix, familiar_rows
from tailwise.probe.tailwind import tailwind
from tailwise.probe.verdict import Comparison, compare

DEFAULT_METHOD = "tailwind"
NO_POOL = "No pool image was used, so the saved model uses the labels alone."
FOREIGN_POOL = "No image of the pool is like the labeled ones, so the saved model uses the labels alone."


@dataclass(frozen=True, kw_only=True)
class Learned(Head):
    """The head that was kept, and how it was chosen."""

    baseline: Head  # from the labels alone
    mix: Mix | None = None
    pool_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # sampled, and not foreign
    comparison: Comparison | None = None
    verdict: str = NO_POOL

    @property
    def pool_mix(self) -> np.ndarray | None:
        return None if self.mix is None else self.mix.shares.numpy()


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
    rows = sample[familiar_rows(features, held, baseline, pool[sample])]
    if not len(rows):
        return Learned(**vars(baseline), baseline=baseline, verdict=FOREIGN_POOL)
    pool = np.asarray(pool[rows], np.float32)
    mixes = {fold: estimate_mix(held, baseline, pool, fold) for fold in held.fits}
    head = tailwind(features, held, pool, baseline, mixes)
    comparison = compare(baseline.out_of_fold, head.out_of_fold, held)
    return Learned(
        **vars(head if comparison.prefers_pool else baseline),
        baseline=baseline,
        mix=mixes[WHOLE],
        pool_rows=rows,
        comparison=comparison,
        verdict=comparison.verdict(),
    )


@torch.no_grad()
def relearn(features: np.ndarray, labels: np.ndarray, pool: np.ndarray, mix: Mix | None) -> Head:
    """A head for features that were trained on these labels. No row can be held out, so the mix must be given."""
    none = np.zeros(len(labels), np.int64)
    whole = Labels(labels, groups=none - 1, chosen=none > 0, folds=none)
    baseline = labels_only(features, whole)
    return baseline if mix is None else tailwind(features, whole, pool, baseline, {WHOLE: mix})

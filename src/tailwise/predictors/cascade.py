"""A blend of a frozen backbone and a small tuned network, which answers alone where it is sure."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from torch import Tensor, nn

from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.predictors.base import Predictor, Scores
from tailwise.sources.memo import PixelMemo
from tailwise.stats.deferral import margins

WINDOW = 256  # images whose pixels wait for the backbone
SAMPLED_SHARE = 0.02  # of a large set
LEAST_MISSED, MISSED_SHARE = 3, 0.2  # unfamiliar images that the fast network passed, for it to be distrusted
RECENT = 30  # sampled images that are remembered for that, as a new site may begin anywhere in a set


class Blended(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, pixels: Tensor) -> Tensor:
        return self.first(pixels) + self.second(pixels)


@dataclass(eq=False, kw_only=True)
class CascadePredictor(BackbonePredictor):
    """The blend is the sum of two heads' logits. Features and outlier scores are the backbone's.

    An image goes on to the backbone unless `fast` is sure of it and finds it familiar. So does a random sample, to test
    the set against the labels: the other rows' features are NaN. Where the sample shows that `fast` takes unfamiliar
    images for familiar ones, all go on.
    """

    kind = "cascade"

    fast: BackbonePredictor  # its temperature makes it as confident as the blend is before calibration
    least_margin: float | None  # between its two best logits, for it to answer alone; None if it never does

    @classmethod
    def around(cls, slow: Predictor, fast: BackbonePredictor, least_margin: float | None) -> "CascadePredictor":
        return cls(
            **{each.name: getattr(slow, each.name) for each in fields(slow)}, fast=fast, least_margin=least_margin
        )

    def module(self) -> nn.Module:
        return Blended(self.network, self.fast.network)

    def thorough(self) -> "CascadePredictor":
        return replace(self, least_margin=None)

    def scores(self, catalog: Catalog, sample: int = 0) -> Iterator[Scores]:
        memo = PixelMemo(self.size)
        self.fast.embedder.decode, self.embedder.decode = memo.record, memo.replay
        share = 1.0 if self.least_margin is None else max(sample / len(catalog), SAMPLED_SHARE * bool(sample))
        missed = np.zeros(0, bool)  # the backbone's flags on images that `fast` was sure of
        for start in range(0, len(catalog), WINDOW):
            window = catalog.take(np.arange(start, min(start + WINDOW, len(catalog))))
            # By content, as a fit draws its sample of the pool, whose embeddings are then in the cache.
            sampled = content_keys(window) / 2.0**64 <= share
            first = Scores.concat(list(self.fast.scores(window)))
            is_sure = margins(first.logits) * self.fast.temperature >= (self.least_margin or np.inf)
            is_sure &= first.outlier_scores <= 1
            blend = self._blend(window, first, sampled | ~is_sure)
            missed = np.r_[missed, blend.outlier_scores[sampled & is_sure] > 1]
            if share >= 1 or missed.sum() >= max(LEAST_MISSED, MISSED_SHARE * len(missed)):
                blend = blend if sampled.all() else self._blend(window, first, np.ones(len(window), bool))
                missed = blend.outlier_scores[is_sure] > 1
            else:
                missed = missed[-RECENT:]
                blend.logits[is_sure], blend.outlier_scores[is_sure] = first.logits[is_sure] / self.temperature, 0
            blend.features[~sampled] = np.nan
            yield blend._replace(rows=start + first.rows)
            memo.pixels.clear()

    def _blend(self, window: Catalog, first: Scores, wanted: np.ndarray) -> Scores:
        """For every row of the window, but right only for the `wanted` ones."""
        features = np.zeros((len(window), self.network.head.in_features), np.float32)
        logits = first.logits * (self.fast.temperature / self.temperature)
        blend = Scores(first.rows, features, logits, np.zeros(len(window), np.float32), list(first.errors))
        sent = np.flatnonzero(wanted & (np.array(first.errors) == ""))
        for second in super().scores(window.take(sent)):
            rows = sent[second.rows]
            blend.features[rows], blend.outlier_scores[rows] = second.features, second.outlier_scores
            blend.logits[rows] += second.logits
            for row, error in zip(rows.tolist(), second.errors, strict=True):
                blend.errors[row] = error
        return blend

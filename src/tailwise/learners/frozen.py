"""Linear heads on a frozen encoder: one from the labels alone, and one by Tailwind. It reads and writes no file."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from tailwise.learners.base import Budget, Candidate, Data
from tailwise.learners.probe.emphasis import choose_emphasis
from tailwise.learners.probe.heads import Blend, Head, fit_labels_only
from tailwise.learners.probe.tailwind import estimate_pool_prior, fit_tailwind
from tailwise.methods.registry import TAILWIND
from tailwise.methods.tailwind import TailwindConfig
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.sources.embed import Embedder
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.splits import WHOLE, Split

NO_POOL = "No pool image was used, so the saved model uses the labels alone."
FOREIGN_POOL = "No image of the pool is like the labeled ones, so the saved model uses the labels alone."


def pool_limit(classes: int) -> int:
    """How many pool rows are worth learning from. It also bounds the time and memory of a fit."""
    return int(np.clip(200 * classes, 12_000, 40_000))


def backbone_predictor(embedder: Embedder | None, head: Head, data: Data) -> BackbonePredictor | None:
    return BackbonePredictor.of(embedder, head.layer(), data.images.classes) if embedder else None


@dataclass(frozen=True)
class FrozenLearner:
    embedder: Embedder | None = None  # that made the features
    config: TailwindConfig | None = field(default_factory=TailwindConfig)  # None leaves the pool to another learner
    seed: int = 0

    @torch.no_grad()
    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        emphasis = choose_emphasis(data.labeled, split) if data.in_thirds else 1.0
        labeled = data.labeled * emphasis

        def candidate(blend: Blend) -> Candidate:
            head = blend.head().before(emphasis)
            return Candidate(
                method=TAILWIND,
                head=head,
                held_out=blend.held_out,
                features=lambda: data,
                predictor=backbone_predictor(self.embedder, head, data),
                emphasis=emphasis,
            )

        baseline = fit_labels_only(labeled, split)
        labels_only = candidate(baseline)
        if self.config is None:
            return [labels_only]
        if not len(data.pool):
            return [replace(labels_only, note=NO_POOL)]
        rows = np.random.default_rng(self.seed).permutation(len(data.pool))[: pool_limit(split.labels.num_classes)]
        detector = OutlierDetector.fit(data.labeled, split.labels)
        weights = detector.inlier_weights(detector.scores(data.pool[rows]))
        rows, labels_only = rows[weights == 1], replace(labels_only, foreign_share=1 - float(weights.mean()))
        if not len(rows):
            return [replace(labels_only, note=FOREIGN_POOL)]
        pool = np.multiply(data.pool[rows], emphasis, dtype=np.float32)
        priors = {fold: estimate_pool_prior(baseline, split, pool, fold) for fold in split.fits}
        with_pool = replace(
            candidate(fit_tailwind(labeled, split, pool, baseline, priors, self.config)), uses_pool=True
        )
        return [
            replace(
                each,
                pool_prior=priors[WHOLE],
                inliers=data.pool_rows[rows],
                foreign_share=labels_only.foreign_share,
            )
            for each in (labels_only, with_pool)
        ]

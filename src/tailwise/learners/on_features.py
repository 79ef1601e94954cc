"""A method of the training loop, on a frozen encoder's features."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tailwise.encoders.neck import Neck
from tailwise.learners.base import Budget, Candidate, Data
from tailwise.learners.frozen import backbone_predictor
from tailwise.learners.probe.heads import Head
from tailwise.learners.training import Training
from tailwise.sources.embed import Embedder
from tailwise.sources.features import FeatureSource, NoiseConfig
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import WHOLE, Split
from tailwise.training.loop import train
from tailwise.training.recipe import Recipe

FEATURE_RECIPE = Recipe(steps=600, strong_views=1, schedule="cosine", rate=0.3)
CLOSING_SECONDS = 2.0  # of a time limit, kept for saving and the report


@dataclass(frozen=True)
class FeatureLearner:
    training: Training
    embedder: Embedder
    noise: NoiseConfig

    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        labels, logits = split.labels, np.zeros((len(split.labels), split.labels.num_classes), np.float32)
        emphasis = np.asarray(teacher.emphasis if teacher else 1, data.items.dtype)
        weighted = replace(data, items=data.items * emphasis, val=data.val * emphasis if len(data.val) else data.val)
        for done, fold in enumerate(split.fits):
            rows, now = split.training(fold), time.monotonic()
            items = np.concatenate([weighted.labeled[rows], weighted.pool])
            source = FeatureSource(items, self.embedder.device, self.noise)
            neck = partial(Neck, source.sample)
            trainer, _ = train(
                self.training.setup(source, labels.take(rows), neck, pretrained=True, checks_losses=done == 0),
                workdir if fold == WHOLE else None,
                monitor=self.training.monitor_for(weighted) if fold == WHOLE else None,
                deadline=now + (budget.deadline(CLOSING_SECONDS) - now) / (len(split.fits) - done),
            )
            head = Head.of(trainer.final_head(with_encoder=True)).before(emphasis)
            logits[split.held_out(fold)] = head.logits(data.labeled[split.held_out(fold)])
        rows = np.flatnonzero(split.testable)
        candidate = Candidate(
            method=self.training.method,
            head=head,
            held_out=HeldOut(logits[rows], labels.take(rows), rows, "cross-validation"),
            features=lambda: data,
            predictor=backbone_predictor(self.embedder, head, data),
            uses_pool=any(part.uses_pool for part in self.training.parts),
            requested=True,
            trainer=trainer,
        )
        return [candidate]

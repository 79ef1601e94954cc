"""Adapting the last part of a pretrained backbone, starting from a teacher's head on it."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tailwise.augment.views import AugmentConfig
from tailwise.core.progress import log
from tailwise.core.settings import setting
from tailwise.encoders.image import ImageEncoder
from tailwise.encoders.pretrained import Pretrained
from tailwise.learners.base import Budget, Candidate, Data, too_late_to_train
from tailwise.learners.frozen import backbone_predictor
from tailwise.learners.probe.heads import Head, fit_labels_only
from tailwise.learners.probe.tailwind import fit_tailwind, pseudo_labels
from tailwise.learners.reading import read_embeddings, read_pixels
from tailwise.learners.student import StudentConfig, student_parts
from tailwise.learners.training import Training, training_summary
from tailwise.methods.registry import TAILWIND
from tailwise.methods.tailwind import TailwindConfig
from tailwise.sources.embed import Embedder
from tailwise.sources.pixels import PixelSource
from tailwise.stats.splits import WHOLE, Split
from tailwise.training.loop import train
from tailwise.training.recipe import Recipe

TUNING_RECIPE = Recipe(
    steps=1500,
    labeled_batch=16,
    pool_batch=16,
    strong_views=1,
    weak_gradients=False,
    labeled_in_pool=False,
    optimizer="adamw",
    rate=1.5e-4,
    weight_decay=0.0,
    schedule="cosine",
    warmup=0.1,
    average_warmup=True,
)


@dataclass(frozen=True, kw_only=True)
class TuneConfig:
    share: float = setting(1 / 3, 0.01, 1)  # of the backbone's weights that train, counted from the last
    balance: float = setting(0.5, 0, 1)  # 0 draws images evenly, 1 draws classes evenly
    tilt: float = setting(0.25, 0, 2)  # logit adjustment at the end, as small classes are memorised most


@dataclass(frozen=True)
class TunedLearner:
    training: Training
    embedder: Embedder
    config: TuneConfig
    tailwind: TailwindConfig
    augment: AugmentConfig
    closing_seconds: float  # of a time limit, kept for the head, saving and the report

    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        assert teacher is not None
        frozen, is_tailwind = self.embedder, self.training.method == TAILWIND
        embedding = 1.1 * (len(data.items) + len(data.val)) * frozen.engine.seconds_per_image() if budget.seconds else 0
        deadline = budget.deadline(embedding + self.closing_seconds)
        if too_late_to_train(deadline):
            log.warning("No time is left to tune, so the backbone stays frozen. Give a longer --time-limit.")
            return []

        inliers = teacher.inlier_places(data)
        taught = inliers if teacher.uses_pool or not is_tailwind else inliers[:0]
        # Strict, as a file that has changed since it was embedded would shift the rows under their labels.
        dataset = replace(data.images, strict=True, skipped=[])
        pixels = read_pixels(replace(dataset, pool=dataset.pool.take(data.pool_rows[taught])), frozen.encoder.size)
        source, parts = PixelSource(pixels.items, frozen.device, self.augment), self.training.parts
        if is_tailwind:
            targets = torch.tensor(teacher.head.logits(data.pool[taught]))
            if len(taught) and teacher.pool_prior:
                targets = pseudo_labels(targets, teacher.pool_prior.shares)
            parts = student_parts(StudentConfig(self.config.balance, targets))
        setup = self.training.setup(
            source, split.labels, self._trainable_copy, parts=parts, pretrained=True, start_head=teacher.head.layer()
        )
        trainer, history = train(setup, workdir, monitor=self.training.monitor_for(pixels), deadline=deadline)

        encoder: Pretrained = trainer.state.average.encoder.body  # type: ignore[assignment]
        embedder = Embedder(encoder, frozen.device, dataset.decoding)
        tuned = replace(read_embeddings(dataset, embedder, data.pool_rows), labels=data.labels, dataset=data.dataset)
        head = self._fresh_head(tuned, teacher, taught) if is_tailwind else Head.of(trainer.final_head())
        candidate = Candidate(
            method=self.training.method,
            head=head,
            held_out=replace(teacher.held_out, source="teacher"),
            features=lambda: tuned,
            predictor=backbone_predictor(embedder, head, data),
            uses_pool=any(part.uses_pool for part in parts),
            requested=True,
            encoder_saw_labels=True,
            foreign_share=teacher.foreign_share,
            summary=training_summary(trainer, history) | {"share of the backbone tuned": round(self.config.share, 2)},
            previews=source.previews(),
            trainer=trainer,
        )
        return [candidate]

    def _trainable_copy(self) -> nn.Module:
        """A copy in which only the last weights train, so that no gradient passes through the others."""
        body = copy.deepcopy(self.embedder.encoder)
        left = self.config.share * sum(parameter.numel() for parameter in body.parameters())
        for parameter in reversed(list(body.parameters())):
            left -= parameter.numel()
            parameter.requires_grad_(left >= 0)
        return ImageEncoder(body, body.mean, body.std)

    @torch.no_grad()
    def _fresh_head(self, tuned: Data, teacher: Candidate, taught: np.ndarray) -> Head:
        """It beats the trained one by about two points. No label is unseen now, so the prior is the teacher's."""
        split, labeled = Split.whole(tuned.labels), tuned.labeled * teacher.emphasis
        blend = fit_labels_only(labeled, split)
        if len(taught) and teacher.pool_prior:
            priors, pool = {WHOLE: teacher.pool_prior}, tuned.pool[taught] * teacher.emphasis
            blend = fit_tailwind(labeled, split, pool, blend, priors, self.tailwind)
        head = blend.head().before(teacher.emphasis)
        return replace(head, bias=head.bias - self.config.tilt * np.log(tuned.labels.counts, dtype=np.float32))

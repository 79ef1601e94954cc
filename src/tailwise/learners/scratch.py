"""A small network, trained from random weights."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from tailwise.augment.views import AugmentConfig
from tailwise.encoders.image import ImageEncoder, is_built_in, scratch_encoder
from tailwise.encoders.own import OwnNetwork
from tailwise.learners.base import Budget, Candidate, Data
from tailwise.learners.probe.heads import Head
from tailwise.learners.training import Training, training_summary
from tailwise.predictors.base import Network
from tailwise.predictors.network import NetworkPredictor
from tailwise.sources.pixels import PixelSource
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels, Split
from tailwise.stats.strata import POOL_SAMPLE, fixed_sample
from tailwise.training.loop import train
from tailwise.training.trainer import Setup

HURRIED_SAMPLE = 2000  # pool images that the report describes when time is limited
CLOSING_SHARE = 0.01  # of a time limit, as a long run has more to score
MOST_CLOSING_SHARE = 0.25  # so that a limit of seconds still leaves some for training


@dataclass(frozen=True)
class ScratchLearner:
    training: Training
    network: str | OwnNetwork
    augment: AugmentConfig
    device: torch.device
    closing_seconds: float = 8.0  # of a time limit, kept for scoring, saving and the report

    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        items, size, method = data.items, data.items.shape[1], self.training.method
        # Pseudo-labels would draw an unknown class into the known ones. Published methods are left as they are.
        if teacher and teacher.inliers is not None and method == "quota":
            items = data.with_pool(teacher.inlier_places(data)).items
        limit = budget.seconds or 0
        closing = min(self.closing_seconds + CLOSING_SHARE * limit, MOST_CLOSING_SHARE * limit)
        trainer, history = train(
            self.setup(items, split.labels),
            workdir,
            monitor=self.training.monitor_for(data),
            deadline=budget.deadline(closing),
        )

        def features() -> Data:
            shown = fixed_sample(len(data.pool), HURRIED_SAMPLE if budget.seconds else POOL_SAMPLE)
            items = trainer.encode(data.items, np.r_[: len(data.labels), len(data.labels) + shown]).cpu().numpy()
            val = trainer.encode(data.val).cpu().numpy() if len(data.val) else items[:0]
            return replace(data, items=items, val=val, pool_rows=data.pool_rows[shown])

        encoder, head = cast(ImageEncoder, trainer.state.average.encoder), Head.of(trainer.final_head())
        saved, architecture = self._to_save(encoder, size)
        network = Network(saved, head.layer(), trainer.mirrors)
        uses_pool = any(part.uses_pool for part in trainer.method.active(trainer.stage))
        unused = "The pool was not used." + " A run this short gains more from the labels." * (method == "quota")
        parameters = sum(parameter.numel() for parameter in encoder.parameters())
        start = "from scratch" if isinstance(self.network, str) else "from its own weights"
        candidate = Candidate(
            method=method,
            head=head,
            held_out=HeldOut.none(split.labels),
            features=features,
            predictor=NetworkPredictor(
                data.images.classes, network, architecture, size, data.images.decoding, self.device
            ),
            uses_pool=uses_pool,
            requested=True,
            encoder_saw_labels=True,
            note=unused if len(data.pool) and not uses_pool else "",
            summary={
                "network": f"{self.network} {start}, {parameters:,} parameters, {size} pixels",
                **training_summary(trainer, history),
                "weights": "the weight average after the last step",
            },
            previews=cast(PixelSource, trainer.source).previews(),
            trainer=trainer,
        )
        return [candidate]

    def setup(self, items: np.ndarray, labels: Labels) -> Setup:
        source, encoder = PixelSource(items, self.device, self.augment), partial(self._encoder, items)
        return self.training.setup(source, labels, encoder, random_layers=not is_built_in(self.network))

    def _encoder(self, items: np.ndarray) -> ImageEncoder:
        return scratch_encoder(self.network, items) if isinstance(self.network, str) else self.network.encoder()

    def _to_save(self, encoder: ImageEncoder, size: int) -> tuple[ImageEncoder, Any]:
        """The encoder as a predictor holds it, and the architecture from which that is built again."""
        if isinstance(self.network, OwnNetwork):
            return self.network.finished(encoder)
        return encoder, self.network if is_built_in(self.network) else {"name": self.network, "size": size}

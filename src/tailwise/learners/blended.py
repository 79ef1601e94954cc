"""Tuning a small network beside the frozen head, and saving the two as a cascade."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from tailwise.core import ranks
from tailwise.core.progress import log
from tailwise.learners.base import Budget, Candidate, Data
from tailwise.learners.blend_weights import BlendWeights, weigh
from tailwise.learners.coteaching import CoTeaching, CoTeachingConfig
from tailwise.learners.probe.heads import Head
from tailwise.learners.reading import read_pixels
from tailwise.learners.small_network import SmallNetwork, labels_only_parts
from tailwise.learners.training import Training, training_summary
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.predictors.cascade import CascadePredictor
from tailwise.sources.embed import Embedder
from tailwise.sources.memo import PixelMemo
from tailwise.stats.deferral import imitating_temperature, least_margin, margins
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.splits import Split
from tailwise.stats.strata import stratified_sample

TRIAL_TIME = 0.25  # of what a time limit leaves
MOST_LABELS = 10_000  # that the network trains on; it has no time for more
KEPT_SHARE, MOST_KEPT = 0.2, 600  # of the pool, that the network never trains on, to judge its answers by
ALLOWED_LOSS = 0.005  # of balanced accuracy, for the sake of speed. It is the blend's own reckoning, which errs high


@dataclass(frozen=True, kw_only=True)
class BlendedLearner:
    network: SmallNetwork
    backbone: Embedder
    training: Training  # with no parts of its own, the network learns from the blend
    trial_steps: int
    most_pool: int
    memo: PixelMemo  # of the images that the backbone has just embedded
    closing_seconds: float  # of a time limit, kept for scoring, saving and the report

    def fit(
        self, data: Data, split: Split, budget: Budget, workdir: Path | None, teacher: Candidate | None
    ) -> list[Candidate]:
        assert teacher is not None
        deadline = budget.deadline(self.closing_seconds)
        if ranks.highest(deadline < time.monotonic() + 2)[0]:
            log.warning("No time is left for the small network, so the frozen model stands alone.")
            return []
        rows = stratified_sample(split.labels.classes, MOST_LABELS)
        if not (weights := self._weigh(data, rows, teacher, budget.part(TRIAL_TIME))):
            return []

        # The pool is in random order. Those of its first rows that are not taught, foreign or kept back, go last.
        shown, inliers = np.arange(min(len(data.pool), self.most_pool)), teacher.inlier_places(data)
        inliers = inliers[inliers < len(shown)]
        kept, taught = np.split(inliers, [min(int(KEPT_SHARE * len(inliers)), MOST_KEPT)])
        frozen = data.with_pool(np.r_[taught, kept, np.setdiff1d(shown, inliers)])
        pixels, head = self._pixels(frozen, rows), teacher.head.scaled(weights.frozen)
        parts = self.training.parts or labels_only_parts()
        if len(taught) and not self.training.parts:
            features = np.concatenate([data.labeled[rows], data.pool[taught]])
            logits = head.logits(data.pool[taught]) + weights.offset
            parts[CoTeaching] = CoTeachingConfig(features, logits, weights.network, self.network.encode)
        training, items = replace(self.training, parts=parts), pixels.items[: len(rows) + len(taught)]
        trainer, history = self.network.fit(
            training, items, pixels.labels, weights.last_trial, folder=workdir, deadline=deadline
        )

        encoder, own = trainer.state.average.encoder, Head.of(trainer.final_head()).scaled(weights.network)
        own = replace(own, bias=own.bias + weights.offset)
        items, val = (self.network.encode(encoder, each) for each in (pixels.items, pixels.val))
        tuned = replace(pixels, items=items, val=val)
        embedder = Embedder(self.network.finished(encoder), self.backbone.device, self.backbone.decoding)
        fast = BackbonePredictor.of(embedder, own.layer(), data.images.classes)
        unseen = len(taught) + np.arange(len(kept))
        fast.detector = OutlierDetector.fit(tuned.labeled, tuned.labels, pool=tuned.pool[unseen])
        margin, answered = self._hand_over(fast, tuned.pool[unseen], head.logits(frozen.pool[unseen]), teacher)
        slow = BackbonePredictor.of(self.backbone, head.layer(), data.images.classes)
        summary = training_summary(trainer, history) | {
            "small network": f"{self.network.spec['architecture']}, pretrained, {self.network.body.side} pixels",
            "weights in the blend": f"{weights.frozen:.2f} frozen, {weights.network:.2f} small network",
            "answered by the small network alone": f"{answered:.0%} of the pool",
        }
        blend = replace(
            teacher,
            method=self.training.method,
            head=head,
            added_logits=(own.logits(tuned.pool), own.logits(tuned.val)),
            held_out=replace(weights.held_out, rows=rows[weights.held_out.rows]),
            features=lambda: frozen,
            predictor=CascadePredictor.around(slow, fast, margin),
            uses_pool=teacher.uses_pool or any(part.uses_pool for part in parts),
            requested=True,
            note=_describe(weights, answered),
            summary=summary,
            previews=trainer.source.previews(),  # type: ignore[attr-defined]
            trainer=trainer,
        )
        return [blend]

    def _weigh(self, data: Data, rows: np.ndarray, teacher: Candidate, budget: Budget) -> BlendWeights | None:
        labels = self._pixels(data.with_pool(rows[:0]), rows)
        tested = teacher.held_out.take(np.isin(teacher.held_out.rows, rows))
        tested = replace(tested, rows=np.searchsorted(rows, tested.rows))
        training = replace(self.training, recipe=replace(self.training.recipe, steps=self.trial_steps))
        return weigh(self.network, training, labels.items, labels.labels, tested, budget)

    def _pixels(self, data: Data, rows: np.ndarray) -> Data:
        """Of the labeled `rows`, the data's pool and the validation images."""
        dataset = data.images
        # Strict, as a file that has changed since it was embedded would shift the rows under their labels.
        dataset = replace(
            dataset,
            labeled=dataset.labeled.take(rows),
            labels=dataset.labels[rows],
            pool=dataset.pool.take(data.pool_rows),
            strict=True,
            skipped=[],
        )
        return replace(read_pixels(dataset, self.network.body.side, self.memo.replay), labels=data.labels.take(rows))

    @staticmethod
    def _hand_over(
        fast: BackbonePredictor, features: np.ndarray, frozen_logits: np.ndarray, teacher: Candidate
    ) -> tuple[float | None, float]:
        """The margin from which `fast` answers alone, and how often it then does. This sets its temperature too."""
        if teacher.pool_prior is None:
            return None, 0.0
        logits = fast.network.head(torch.from_numpy(features).to(fast.device)).cpu().numpy()
        blend = logits + frozen_logits
        margin = least_margin(logits, blend, teacher.pool_prior.shares.numpy(), ALLOWED_LOSS)
        if margin is None:
            return None, 0.0
        assert fast.detector is not None
        answered = (margins(logits) >= margin) & (fast.detector.scores(features) <= 1)
        fast.temperature = imitating_temperature(logits[answered], blend[answered])
        return margin, float(answered.mean())


def _describe(weights: BlendWeights, answered: float) -> str:
    frozen, network = weights.recalls
    blend = (
        f"The saved model blends a frozen backbone and a small tuned network. On held-out labels the first scored "
        f"{frozen:.0%}, and short runs of the second {network:.0%}."
    )
    return f"{blend} The network answers {answered:.0%} of the pool alone, which is quicker." if answered else blend

"""Tuning a small network beside the frozen head, and saving the two as a cascade."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from tailwise.core.progress import log
from tailwise.learners.base import Budget, Candidate, Data, too_late_to_train
from tailwise.learners.blend_weights import BlendWeights, weigh
from tailwise.learners.coteaching import SMOOTHING, CoTeaching, CoTeachingConfig
from tailwise.learners.hand_over import hand_over
from tailwise.learners.headroom import Headroom
from tailwise.learners.network_head import with_discriminant
from tailwise.learners.probe.heads import Head
from tailwise.learners.reading import read_pixels
from tailwise.learners.small_network import SmallNetwork, labels_only_parts
from tailwise.learners.training import Training, training_summary
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.sources.embed import Embedder
from tailwise.sources.memo import PixelMemo
from tailwise.sources.pixels import PixelSource
from tailwise.stats.calibration import mean_confidence, temperature_for
from tailwise.stats.deferral import LEAST_IMAGES
from tailwise.stats.splits import Split
from tailwise.stats.strata import stratified_sample
from tailwise.training.trainer import Trainer

TRIAL_TIME = 0.25  # of what a time limit leaves
MOST_LABELS = 10_000  # that the network trains on; it has no time for more
KEPT_SHARE, MOST_KEPT = 0.2, 600  # of the pool, that the network never trains on, to judge its answers by
MOST_KEPT_SHARE = 0.4  # of a small pool; if that is too few to judge by, the network learns from it all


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
        if too_late_to_train(deadline):
            log.warning("No time is left for the small network, so the frozen model stands alone.")
            return []
        rows = stratified_sample(split.labels.classes, MOST_LABELS)
        if not (weights := self._weigh(data, rows, teacher, budget.part(TRIAL_TIME))):
            return []

        taught, kept, foreign = self._divide_pool(data, teacher)
        frozen, head = data.with_pool(np.r_[taught, kept, foreign]), teacher.head.scaled(weights.frozen)
        pixels, frozen_logits = self._pixels(frozen, rows), head.logits(frozen.pool)
        parts = self.training.parts or labels_only_parts()
        if len(taught) and not self.training.parts:
            features = np.concatenate([data.labeled[rows], data.pool[taught]]) * teacher.emphasis
            logits = frozen_logits[: len(taught)] + weights.offset
            parts[CoTeaching] = CoTeachingConfig(features, logits, weights.trial, self.network.encode)
        training, items = replace(self.training, parts=parts), pixels.items[: len(rows) + len(taught)]
        trainer, history = self.network.fit(
            training, items, pixels.labels, weights.last_trial, folder=workdir, deadline=deadline
        )

        fast, tuned, own = self._fast_model(trainer, pixels, weights, frozen_logits[: len(taught)])
        slow = BackbonePredictor.of(self.backbone, head.layer(), data.images.classes)
        own_logits, unseen = own.logits(tuned.pool), len(taught) + np.arange(len(kept))
        cascade, answered = hand_over(fast, slow, tuned.with_pool(unseen), own_logits[unseen], frozen_logits[unseen])
        headroom = Headroom.of(
            own_logits[unseen] / weights.network, frozen_logits[unseen], SMOOTHING, weights.unlearned
        )
        blend = replace(
            teacher,
            method=self.training.method,
            head=head,
            added_logits=(own_logits, own.logits(tuned.val)),
            likely_temperature=_likely_temperature(frozen_logits, own_logits, weights),
            headroom=headroom if CoTeaching in parts else Headroom(),
            held_out=replace(weights.held_out, rows=rows[weights.held_out.rows]),
            features=lambda: frozen,
            predictor=cascade,
            uses_pool=teacher.uses_pool or any(part.uses_pool for part in parts),
            requested=True,
            note=_describe(weights, answered),
            summary=training_summary(trainer, history) | self._summary(weights, answered),
            previews=cast(PixelSource, trainer.source).previews(),
            trainer=trainer,
        )
        return [blend]

    def _divide_pool(self, data: Data, teacher: Candidate) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pool's first rows, which are a random sample: those to train on, to keep back, and of no known class."""
        sample, inliers = np.arange(min(len(data.pool), self.most_pool)), teacher.inlier_places(data)
        if teacher.pool_prior is None and not self.training.parts:  # the teacher found nothing of the task in it
            inliers = inliers[:0]
        inliers = inliers[inliers < len(sample)]
        count = int(np.clip(KEPT_SHARE * len(inliers), LEAST_IMAGES, MOST_KEPT))
        can_spare = len(inliers) * MOST_KEPT_SHARE >= LEAST_IMAGES
        kept, taught = np.split(inliers, [count if can_spare else 0])
        return taught, kept, np.setdiff1d(sample, inliers)

    def _fast_model(
        self, trainer: Trainer, pixels: Data, weights: BlendWeights, taught_logits: np.ndarray
    ) -> tuple[BackbonePredictor, Data, Head]:
        """The trained network with its weight in the blend, its features of `pixels`, and its head.

        `taught_logits` are the frozen head's, for the first rows of the pool.
        """
        encoder, head = trainer.state.average.encoder, Head.of(trainer.final_head()).scaled(weights.network)
        items, val = (self.network.encode(encoder, each) for each in (pixels.items, pixels.val))
        if not self.training.parts:  # a method that was asked for by name keeps its own head
            seen = items[: len(pixels.labels) + len(taught_logits)]
            blend = taught_logits + head.logits(seen[len(pixels.labels) :]) + weights.offset
            head = with_discriminant(head, seen, pixels.labels, blend)
        head = replace(head, bias=head.bias + weights.offset)
        embedder = Embedder(self.network.finished(encoder), self.backbone.device, self.backbone.decoding)
        predictor = BackbonePredictor.of(embedder, head.layer(), pixels.images.classes)
        return predictor, replace(pixels, items=items, val=val), head

    def _weigh(self, data: Data, rows: np.ndarray, teacher: Candidate, budget: Budget) -> BlendWeights | None:
        labels = self._pixels(replace(data.with_pool(rows[:0]), dataset=data.images.without_val()), rows)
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

    def _summary(self, weights: BlendWeights, answered: float) -> dict[str, str]:
        return {
            "small network": f"{self.network.spec['architecture']}, pretrained, {self.network.body.side} pixels",
            "weights in the blend": f"{weights.frozen:.2f} frozen, {weights.network:.2f} small network",
            "answered by the small network alone": f"{answered:.0%} of the pool",
        }


def _likely_temperature(frozen: np.ndarray, network: np.ndarray, weights: BlendWeights) -> float:
    """That makes the blend of the pool's logits as sure as it is with the weights that held-out labels calibrated."""
    if not len(frozen):
        return math.inf
    return temperature_for(frozen + network, mean_confidence(frozen + network * weights.trial / weights.network))


def _describe(weights: BlendWeights, answered: float) -> str:
    frozen, network = weights.recalls
    blend = "The saved model blends a frozen backbone and a small tuned network."
    if len(weights.held_out.iid()):  # labels that were picked measure nothing
        blend += f" On held-out labels the first scored {frozen:.0%}, and short runs of the second {network:.0%}."
    return f"{blend} The network answers {answered:.0%} of the pool alone, which is quicker." if answered else blend

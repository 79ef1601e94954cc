"""Weighing the small network against the frozen head, by short runs that each leave a fold of the labels out."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from tailwise.core.progress import log
from tailwise.learners.base import Budget
from tailwise.learners.network_head import with_discriminant
from tailwise.learners.probe.heads import Head
from tailwise.learners.probe.whitening import SAMPLE
from tailwise.learners.small_network import SmallNetwork, labels_only_parts
from tailwise.learners.training import Training
from tailwise.stats.calibration import fit_calibration
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels, Split
from tailwise.stats.strata import stratified_sample
from tailwise.training.trainer import Trainer

TRIAL_FOLDS, TRIAL_BATCH = 3, 32
LEAST_TESTED = 10  # labels; fewer cannot weigh two models
HOPELESS = 0.5  # of the frozen head's recall: a network under it neither lifts that head nor can stand in for it
USUAL_WEIGHTS, WEIGHT_SPREAD, TAU_SPREAD = (0.7, 0.6), 0.8, 0.1  # of the frozen head and the network
LEAST_EFFORT = 0.25  # of the saved network's training; the stated accuracy's correction is not known for less
# The finished network deserves about twice its trials' weight, except where the frozen head makes a small
# share of their errors: then it will not catch up.
ERROR_RATIOS, GROWTHS = (0.35, 0.65), (1.0, 2.2)


@dataclass(frozen=True)
class BlendWeights:
    frozen: float
    trial: float  # the network's, as the trials left it
    offset: np.ndarray  # a logit adjustment
    held_out: HeldOut  # the blend's
    last_trial: Trainer
    recalls: tuple[float, float]  # of the frozen head and of the trials
    unlearned: float  # the last trial's balanced error on the labels that it trained on

    @property
    def network(self) -> float:
        frozen_error, trial_error = (1.01 - recall for recall in self.recalls)  # neither is truly faultless
        return self.trial * float(np.interp(frozen_error / trial_error, ERROR_RATIOS, GROWTHS))


def weigh(
    network: SmallNetwork, training: Training, pixels: np.ndarray, labels: Labels, frozen: HeldOut, budget: Budget
) -> BlendWeights | None:
    """None if the network is not worth training. The rows of `frozen` count those of `pixels` and `labels`."""
    split = Split.draw(labels, training.seed, TRIAL_FOLDS)
    frozen = frozen.take(split.testable[frozen.rows])
    if len(frozen) < LEAST_TESTED:
        log.info("Too few labels can be held out to test a second network, so the frozen model stands alone.")
        return None
    is_requested = bool(training.parts)  # a method that was asked for by name is run whatever the trials say
    training = replace(training, parts=labels_only_parts(), recipe=replace(training.recipe, labeled_batch=TRIAL_BATCH))
    own, folds = replace(frozen, logits=np.zeros_like(frozen.logits)), split.fits[:-1]
    for done, fold in enumerate(folds):
        rows, deadline = split.training(fold), budget.part(1 / (len(folds) - done)).deadline()
        trainer, _ = network.fit(training, pixels[rows], labels.take(rows), None, deadline=deadline)
        held = split.folds[frozen.rows] == fold
        seen = rows[stratified_sample(labels.classes[rows], SAMPLE)]
        features = network.encode(trainer.state.average.encoder, pixels[np.r_[seen, frozen.rows[held]]])
        trained = Head.of(trainer.final_head())
        learned = HeldOut(trained.logits(features[: len(seen)]), labels.take(seen), seen, "trial")
        head = with_discriminant(trained, features[: len(seen)], learned.labels)
        own.logits[held] = head.logits(features[len(seen) :])
        done_so_far = split.folds[frozen.rows] <= fold
        frozen_recall, recall = _recall(frozen.take(done_so_far)), _recall(own.take(done_so_far))
        if recall < HOPELESS * frozen_recall and not is_requested:
            scores = f"{recall:.0%} to the frozen model's {frozen_recall:.0%}"
            log.info("A small tuned network scored %s, and was dropped.", scores)
            return None
    logits = torch.tensor(np.stack([frozen.logits, own.logits]))
    blend = fit_calibration(
        logits,
        frozen.as_iid().labels,
        USUAL_WEIGHTS,
        head_spread=WEIGHT_SPREAD,
        trained_counts=labels.counts,
        tau_spread=TAU_SPREAD,
    )
    # Only the network goes on learning, so the blend will improve as far as it rests on the network.
    says = blend.weights * logits.std(2).mean(1)
    effort = LEAST_EFFORT ** float(says[1] / says.sum())
    held_out = replace(frozen, logits=blend(logits).numpy(), source="trial", effort=effort)
    frozen_weight, weight = blend.weights.tolist()
    recalls, unlearned = (frozen_recall, recall), 1 - _recall(learned)
    return BlendWeights(frozen_weight, weight, blend.offset.numpy(), held_out, trainer, recalls, unlearned)


def _recall(held_out: HeldOut) -> float:
    """The mean over classes, with less say for those of a label or two."""
    return float(np.average(held_out.correct, weights=held_out.labels.weights())) if len(held_out) else 0.0

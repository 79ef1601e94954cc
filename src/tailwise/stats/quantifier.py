"""Each class's share of a set of images, corrected for the classifier's errors.

EM (Saerens et al., 2002) finds the prior under which the calibrated probabilities are consistent, and with it each
image casts a soft vote. A class's votes are its own images' hits plus the others' false alarms. Both rates are what
the probabilities imply, blended with what the held-out labels show, and the doubt about them sets the intervals.
"""

import numpy as np

from tailwise.stats.held_out import HeldOut
from tailwise.stats.posterior import Prevalence, infer_prevalence
from tailwise.stats.splits import Labels
from tailwise.stats.top_classes import TopClasses

# These were chosen together, by error and coverage on shuffled pools: see benchmarks/field.py.
SHARPEN = 1.5  # EM magnifies a class's bias, and less so on sharper probabilities
EVEN = 0.02  # of the prior, spread over all classes, so that a rare one can still win votes
ROUNDS = 20
IMPLIED_GROUPS = 40.0  # held-out groups of a class that weigh as much as what its probabilities imply
PRIOR_GROUPS = 10.0  # that the probabilities are worth in the doubt about a rate
SOFTNESS = 0.6  # a soft vote's variance, as a fraction of a hard vote's
UNSEEN = 0.03  # errors per class, of kinds that neither the labels nor the probabilities show
TAILS = 6  # degrees of freedom of the likelihood, as the doubt is itself in doubt
DAMPING = 0.07  # of the intervals' width: a correction of this size is halved
FEW_IMAGES = 5.0  # per class, at which a set's own prior gets half the say
ASSUMED_ERROR = 0.25  # where nothing was measured


class Quantifier:
    """`held_out` is calibrated, and `labels` are all that the model learned from."""

    def __init__(
        self, held_out: HeldOut, labels: Labels, *, sharpen: float = SHARPEN, prior_groups: float = PRIOR_GROUPS
    ) -> None:
        held_out = held_out.iid()
        self.tested, self.held = held_out.labels, TopClasses.of(held_out.logits).sharpened(sharpen)
        self.labels, self.sharpen, self.prior_groups = labels, sharpen, prior_groups

    def __call__(
        self, top: TopClasses, weights: np.ndarray | None = None, whole: np.ndarray | None = None
    ) -> Prevalence:
        """`weights` say how far each image counts. For part of a set, `whole` is the prevalence in all of it."""
        weights = np.ones(len(top.classes)) if weights is None else weights.astype(float)
        weights = weights[:, None] / weights.sum()
        top, classes, images = top.sharpened(self.sharpen), top.num_classes, 1 / np.square(weights).sum()
        tally = np.bincount(top.guesses, weights[:, 0], classes)
        if not len(self.tested):  # there is nothing to correct by
            # A class may draw a few times its share of the others' errors.
            false_alarms = 2 * ASSUMED_ERROR * (1 - tally) * min(1, 2 / (classes - 1))
            return Prevalence.around(tally, tally - false_alarms, tally / (1 - 2 * ASSUMED_ERROR) + false_alarms / 4)
        prior = np.full(classes, 1 / classes)
        for _ in range(ROUNDS):
            prior = (1 - EVEN) * top.totals(top.posterior(prior) * weights) + EVEN / classes
        votes = top.posterior(prior)
        mass = votes * weights
        observed = top.totals(mass) + 1e-12

        def implied_from_others(factors: np.ndarray) -> np.ndarray:
            """Each class's votes from images of the other classes, with a factor for each of those."""
            scaled = votes * factors[top.classes]
            return top.totals(mass * (scaled.sum(axis=1, keepdims=True) - scaled))

        held_votes, truth = self.held.posterior(prior), self.tested.classes[:, None]
        is_own, tested, groups = self.held.classes == truth, self.tested.counts.clip(1), self.tested.group_counts

        def seen_from_others(factors: np.ndarray) -> np.ndarray:
            return self.held.totals(held_votes * ~is_own * (factors * observed / tested)[truth])

        trust, doubt = groups / (groups + IMPLIED_GROUPS), SOFTNESS / (groups + self.prior_groups)
        implied_hits = (top.totals(mass * votes) + 0.15 / images) / (observed + 0.3 / images)  # a half, with no votes
        hits = ((1 - trust) * implied_hits + trust * self.held.totals(held_votes * is_own) / tested).clip(0.02, 0.999)
        false_alarms = implied_from_others(1 - trust) + seen_from_others(trust)
        false_rate = false_alarms / (1 - observed).clip(1e-3)
        slope = (hits - false_rate).clip(0.02)

        # Votes vary by the doubt about the rates, and by the luck of these images, whose bursts go wrong together.
        luck, spill = SOFTNESS * self.labels.mean_group_size / images, observed * doubt
        unseen = UNSEEN * observed * spill / (groups + 1)
        false_variance = (
            implied_from_others(spill * (1 - trust)) + seen_from_others(spill * trust) + luck * false_alarms
        )
        false_variance += (unseen.sum() - unseen) / classes + (0.3 / images) ** 2
        hit_variance = hits * (1 - hits) + UNSEEN / (groups + 1)

        def variance(shares: np.ndarray) -> np.ndarray:
            return false_variance[:, None] + hit_variance[:, None] * shares * (doubt[:, None] * shares + luck)

        def likelihood(shares: np.ndarray) -> np.ndarray:
            gaps, variances = (observed - false_rate)[:, None] - slope[:, None] * shares, variance(shares)
            return (1 + np.square(gaps) / variances / TAILS) ** (-(TAILS + 1) / 2) / np.sqrt(variances)

        peak = ((observed - false_rate) / slope).clip(0, 1)
        centres = [np.ones(classes)] if whole is None else [np.ones(classes), whole]
        found = infer_prevalence(likelihood, peak, np.sqrt(variance(peak[:, None]))[:, 0] / slope, centres)
        # As James and Stein do: a correction that is small beside its own doubt is mostly noise.
        correction, noise = np.abs(found.share - tally).sum(), DAMPING * (found.high - found.low).sum()
        damping = noise**2 / (noise**2 + correction**2 + 1e-24)
        share = (1 - damping) * found.share + damping * tally
        # A handful of images says little of its own prior, so each then counts by its probabilities.
        summed, few = top.totals(top.posterior(centres[-1]) * weights), 1 / (1 + (images / classes / FEW_IMAGES) ** 2)
        return Prevalence.around((1 - few) * share + few * summed, found.low, found.high)

"""Each class's share of a set of images, corrected for the classifier's errors.

Every image casts a soft vote. The mean vote is `confusion @ shares`, where a column of `confusion` is the mean vote of
one class. A few labels measure a column poorly, so it is blended with the column that the calibrated probabilities
imply on the images themselves. What doubt remains about it becomes the noise that `infer_prevalence` works with.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from tailwise.stats.calibration import softmax
from tailwise.stats.held_out import HeldOut
from tailwise.stats.posterior import Prevalence, PriorMixture, infer_prevalence
from tailwise.stats.priors import likeliest_prior
from tailwise.stats.splits import Labels

EFFECTIVE_LABELS = 12.0  # the labels per class that calibrated probabilities are usually worth
EFFECTIVE_SPREAD = 0.7  # of its logarithm
NOISE = 0.6  # a soft vote's variance, as a fraction of a hard vote's
UNSEEN = 0.2  # errors per class, of kinds that neither the labels nor the probabilities show
EVEN = 0.3  # votes assume a mix this far towards equal classes, so that a rare class can still win them
SHARPEN = 0.8  # the final model is a little better than the held-out ones that set the temperature
FEW_PRIOR = 10.0  # images that the prior mix of a small folder is worth
BIAS = 0.5  # how far a class's logits may be off in one direction
ASSUMED_ERROR, ASSUMED_LABELS = 0.25, 5.0  # where nothing was measured
POWERS = (1, 0.5, 0, -0.5, -1)  # of the labeled mix: the same, flatter, even, and reversed
SPREADS = (0.03, 0.13, 0.3, 0.55, 0.9, 1.4, 2.2)


@dataclass(frozen=True)
class VoteErrors:
    confusion: np.ndarray  # [vote, class]
    scatter: np.ndarray  # the same, allowing for errors not yet seen: it sets how much votes vary
    support: np.ndarray  # the number of labels that each column is worth


class Quantifier:
    """`logits` are a random sample of the images to count, and `weights` how far each of them counts.

    They and the `held_out` ones are calibrated. `labels` are all that the model learned from.
    """

    def __init__(self, held_out: HeldOut, labels: Labels, logits: np.ndarray, weights: np.ndarray) -> None:
        self.labeled = labels.take(~labels.active).counts + 0.25
        self.measured = bool(len(held_out.iid()))
        classes, logits = labels.num_classes, logits / SHARPEN
        prior = likeliest_prior(softmax(logits), weights, np.full(classes, 0.5, np.float32), rounds=10)
        self.reference = (1 - EVEN) * prior + EVEN / classes
        if self.measured:
            self.errors = self._measure(held_out.iid(), labels, logits, softmax(logits, prior) * weights[:, None])
        else:
            wrong = (1 - np.eye(classes)) / (classes - 1)
            scatter = (1 - ASSUMED_ERROR) * np.eye(classes) + ASSUMED_ERROR * wrong
            self.errors = VoteErrors(np.eye(classes), scatter, np.full(classes, ASSUMED_LABELS))

    def votes(self, logits: np.ndarray) -> np.ndarray:
        if self.measured:
            return softmax(logits / SHARPEN, self.reference)
        return logits.argmax(axis=1)[:, None] == np.arange(len(self.labeled))

    def shares(self, votes: np.ndarray, images: float, whole: np.ndarray | None = None) -> Prevalence:
        """From the summed votes of `images` images. For a subfolder, `whole` is the mix of all the images."""
        errors, observed = self.errors, votes / votes.sum()

        def noise(shares: np.ndarray) -> np.ndarray:
            # From the doubt about each column, and from the luck of these images' votes given their classes.
            size = NOISE * (np.square(shares) / (errors.support + 1) + shares / images)
            floor = (0.1 / images) ** 2 + 1e-12
            return np.diag(errors.scatter @ size + floor) - (errors.scatter * size) @ errors.scatter.T

        cautious = infer_prevalence(observed, errors.confusion, noise, self._prior(images, whole, cautious=True))
        if not self.measured:  # there is nothing to correct by: the tally stands, with wide intervals
            share = observed
        elif whole is None:
            share = infer_prevalence(
                observed, errors.confusion, noise, self._prior(images, whole, cautious=False)
            ).share
        else:
            share = cautious.share
        return Prevalence(share, np.minimum(cautious.low, share), np.maximum(cautious.high, share))

    def shares_of_few(self, logits: np.ndarray, whole: np.ndarray | None = None) -> Prevalence:
        """For a handful of images, whose mean vote is far from Gaussian: each is judged in the light of the others."""
        if self.measured:
            likelihood = chances = softmax(logits).astype(float)
            base = FEW_PRIOR * (1 / len(self.labeled) + (1 / len(self.labeled) if whole is None else whole)) / 2
            for _ in range(5):
                chances = likelihood * (base + np.maximum(chances.sum(axis=0) - chances, 0))
                chances /= chances.sum(axis=1, keepdims=True)
            chances = (chances + likelihood) / 2  # company can mislead, so it gets half the say
        else:
            chances = self.errors.scatter[logits.argmax(axis=1)]
        counts = np.bincount(chances.argmax(axis=1), minlength=len(self.labeled))
        mean, doubt = chances.sum(axis=0), (chances * (1 - chances)).sum(axis=0)
        reach = 2 * np.sqrt(doubt + np.square(BIAS * doubt))
        low, high = np.minimum(mean - reach, counts).clip(0), np.maximum(mean + reach, counts).clip(0, len(logits))
        return Prevalence(counts / len(logits), low / len(logits), high / len(logits))

    def _measure(self, held: HeldOut, labels: Labels, logits: np.ndarray, membership: np.ndarray) -> VoteErrors:
        classes = labels.num_classes
        members = membership.sum(axis=0, dtype=float) + 0.5
        implied = (softmax(logits, self.reference).T @ membership + 0.5 * np.eye(classes)) / members
        tested, seen = held.labels.counts, np.zeros((classes, classes))
        np.add.at(seen, held.labels.classes, self.votes(held.logits))
        taught = labels.counts + 1
        scale = np.sqrt(taught / np.median(taught))  # probabilities are least reliable for the classes with few labels
        effective = 1 / (
            1 / (scale * _effective_labels(np.diag(implied), np.diag(seen), tested, members, scale)) + 1 / members
        )
        support = effective + tested
        confusion = (effective * implied + seen.T) / support
        return VoteErrors(
            confusion, (support * confusion + UNSEEN * self.reference[:, None]) / (support + UNSEEN), support
        )

    def _prior(self, images: float, whole: np.ndarray | None, cautious: bool) -> PriorMixture:
        even = np.ones(len(self.labeled))
        if not self.measured:
            pairs = [(even, spread * even) for spread in SPREADS[-2:]]
        elif whole is not None:  # it was estimated from these images too, so it is never trusted closely
            pairs = [(whole, spread * even) for spread in SPREADS[2:]] + [(even, s * even) for s in SPREADS[-3:]]
        else:
            # Labels drawn at random match the images only up to sampling error. Where they seem to match more closely
            # the estimate may gain from it, but that can be luck, so the intervals never count on it.
            sampling = (self.labeled + 0.5) ** -0.5
            pairs = [(self.labeled, sampling)] + [
                (self.labeled**power, np.maximum(spread, cautious * abs(power) * sampling))
                for power in POWERS
                for spread in SPREADS[cautious:]
            ]
        centres = np.array([centre / centre.sum() for centre, _ in pairs])
        return PriorMixture(centres, np.sqrt(np.square([spread for _, spread in pairs]) + 1 / (images * centres + 1)))


def estimate_prevalence(held_out: HeldOut, labels: Labels, logits: np.ndarray) -> Prevalence:
    """Of images that are all unlabeled, and of known classes."""
    quantifier = Quantifier(held_out, labels, logits, np.ones(len(logits), np.float32))
    return quantifier.shares(quantifier.votes(logits).sum(axis=0, dtype=float), len(logits))


def _effective_labels(
    implied: np.ndarray, seen: np.ndarray, tested: np.ndarray, members: np.ndarray, scale: np.ndarray
) -> float:
    """The better the probabilities foretell each class's held-out recall, the more labels they are worth."""
    implied, seen, members, scale, tested = (part[tested > 0] for part in (implied, seen, members, scale, tested))
    options = np.geomspace(0.5, 200, 25)
    pooled = (implied + (seen + 0.5) / (tested + 1)) / 2
    variance = NOISE * pooled * (1 - pooled) * (1 / tested + 1 / members + 1 / (options[:, None] * scale + 1))
    fit = -(np.log(variance) + np.square(seen / tested - implied) / variance).sum(axis=1) / 2
    belief = scipy.special.softmax(fit - np.square(np.log(options / EFFECTIVE_LABELS) / EFFECTIVE_SPREAD) / 2)
    return float(np.exp(belief @ np.log(options)))

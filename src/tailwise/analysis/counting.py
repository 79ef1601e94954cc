"""Each class's share of a set of images, corrected for the classifier's errors.

Every image casts a soft vote. The mean vote is `confusion @ shares`, where a column of `confusion` is the mean vote of
one class. A few labels measure a column poorly, so it is blended with the column that the calibrated probabilities
imply on the images themselves. What doubt remains about it becomes the noise that `infer_shares` works with.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.calibration import calibrated
from tailwise.analysis.evidence import Evidence
from tailwise.analysis.shares import Guesses, Shares, infer_shares
from tailwise.core.priors import likeliest_mix

WORTH = 12.0  # the labels per class that calibrated probabilities are usually worth
WORTH_SPREAD = 0.7  # of its logarithm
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
class Errors:
    confusion: np.ndarray  # [vote, class]
    scatter: np.ndarray  # the same, allowing for errors not yet seen: it sets how much votes vary
    support: np.ndarray  # the number of labels that each column is worth


class Counter:
    """`logits` are a random sample of the images to count, and `weights` how far each of them counts."""

    def __init__(self, advisor: Advisor, logits: np.ndarray, weights: np.ndarray) -> None:
        self.labeled = advisor.evidence.sampled_counts() + 0.25
        self.measured = bool(len(advisor.held_out.labels))
        classes = len(self.labeled)
        self.temperature = SHARPEN * advisor.temperature
        mix = likeliest_mix(calibrated(logits, self.temperature), weights, np.full(classes, 0.5, np.float32), rounds=10)
        self.reference = (1 - EVEN) * mix + EVEN / classes
        if self.measured:
            self.errors = self._measure(advisor, logits, calibrated(logits, self.temperature, mix) * weights[:, None])
        else:
            wrong = (1 - np.eye(classes)) / (classes - 1)
            scatter = (1 - ASSUMED_ERROR) * np.eye(classes) + ASSUMED_ERROR * wrong
            self.errors = Errors(np.eye(classes), scatter, np.full(classes, ASSUMED_LABELS))

    def votes(self, logits: np.ndarray) -> np.ndarray:
        if self.measured:
            return calibrated(logits, self.temperature, self.reference)
        return logits.argmax(axis=1)[:, None] == np.arange(len(self.labeled))

    def shares(self, votes: np.ndarray, images: float, whole: np.ndarray | None = None) -> Shares:
        """From the summed votes of `images` images. For a subfolder, `whole` is the mix of all the images."""
        errors, observed = self.errors, votes / votes.sum()

        def noise(shares: np.ndarray) -> np.ndarray:
            # From the doubt about each column, and from the luck of these images' votes given their classes.
            size = NOISE * (np.square(shares) / (errors.support + 1) + shares / images)
            floor = (0.1 / images) ** 2 + 1e-12
            return np.diag(errors.scatter @ size + floor) - (errors.scatter * size) @ errors.scatter.T

        cautious = infer_shares(observed, errors.confusion, noise, self._guesses(images, whole, cautious=True))
        if not self.measured:  # there is nothing to correct by: the tally stands, with wide intervals
            share = observed
        elif whole is None:
            share = infer_shares(observed, errors.confusion, noise, self._guesses(images, whole, cautious=False)).share
        else:
            share = cautious.share
        return Shares(share, np.minimum(cautious.low, share), np.maximum(cautious.high, share))

    def shares_of_few(self, logits: np.ndarray, whole: np.ndarray | None = None) -> Shares:
        """For a handful of images, whose mean vote is far from Gaussian: each is judged in the light of the others."""
        if self.measured:
            likelihood = chances = calibrated(logits, self.temperature / SHARPEN).astype(float)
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
        return Shares(counts / len(logits), low / len(logits), high / len(logits))

    def _measure(self, advisor: Advisor, logits: np.ndarray, membership: np.ndarray) -> Errors:
        held, classes = advisor.held_out, len(self.labeled)
        members = membership.sum(axis=0, dtype=float) + 0.5
        implied = (self.votes(logits).T @ membership + 0.5 * np.eye(classes)) / members
        tested, seen = np.bincount(held.labels, minlength=classes), np.zeros((classes, classes))
        np.add.at(seen, held.labels, self.votes(held.logits))
        taught = np.bincount(advisor.evidence.labeled.labels, minlength=classes) + 1
        scale = np.sqrt(taught / np.median(taught))  # probabilities are least reliable for the classes with few labels
        worth = 1 / (1 / (scale * _worth(np.diag(implied), np.diag(seen), tested, members, scale)) + 1 / members)
        support = worth + tested
        confusion = (worth * implied + seen.T) / support
        return Errors(confusion, (support * confusion + UNSEEN * self.reference[:, None]) / (support + UNSEEN), support)

    def _guesses(self, images: float, whole: np.ndarray | None, cautious: bool) -> Guesses:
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
        return Guesses(centres, np.sqrt(np.square([spread for _, spread in pairs]) + 1 / (images * centres + 1)))


def estimate_mix(evidence: Evidence, logits: np.ndarray) -> Shares:
    """The class mix of images that are all unlabeled and familiar, from their logits for equal classes."""
    counter = Counter(Advisor(evidence), logits, np.ones(len(logits), np.float32))
    return counter.shares(counter.votes(logits).sum(axis=0, dtype=float), len(logits))


def _worth(implied: np.ndarray, seen: np.ndarray, tested: np.ndarray, members: np.ndarray, scale: np.ndarray) -> float:
    """The better the probabilities foretell each class's held-out recall, the more labels they are worth."""
    implied, seen, members, scale, tested = (part[tested > 0] for part in (implied, seen, members, scale, tested))
    options = np.geomspace(0.5, 200, 25)
    pooled = (implied + (seen + 0.5) / (tested + 1)) / 2
    variance = NOISE * pooled * (1 - pooled) * (1 / tested + 1 / members + 1 / (options[:, None] * scale + 1))
    fit = -(np.log(variance) + np.square(seen / tested - implied) / variance).sum(axis=1) / 2
    belief = scipy.special.softmax(fit - np.square(np.log(options / WORTH) / WORTH_SPREAD) / 2)
    return float(np.exp(belief @ np.log(options)))

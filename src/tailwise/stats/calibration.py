"""Turning logits into probabilities that mean what they say."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads a subpackage on first use, which `predict` never comes to
import torch
from torch import Tensor

from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels

MAX_CELLS = 2_000_000  # a few coefficients need no more logits than this
LABEL_NOISE = 0.002  # a floor under each label's probability, so that a few wrong ones do not soften every prediction
# Standard deviations of the priors, which keep a faultless handful of images from implying certainty.
TEMPERATURE_SPREAD = 0.5  # of the log of a factor on logits that are roughly calibrated already
HEAD_SPREAD = 0.15  # of the log of each head's own factor, where there are several
MOST_MENDED = 0.5  # of an accurate trial's errors, that the whole training may be taken to mend; less of a poor one's


def softmax(logits: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
    """Probabilities for equal classes, or for images drawn from `prior`."""
    shifted = np.array(logits, np.float32)
    if prior is not None:
        with np.errstate(divide="ignore"):
            shifted += np.log(prior, dtype=np.float32)
    shifted -= shifted.max(axis=1, keepdims=True)
    # Denormal numbers would slow every later product; a class with no share stays at zero.
    np.exp(np.maximum(shifted, -40, out=shifted, where=np.isfinite(shifted)), out=shifted)
    return shifted / shifted.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Calibration:
    """A weighted sum of the logits of one or more heads, plus a logit adjustment."""

    weights: Tensor
    offset: Tensor

    def __call__(self, stacked: Tensor) -> Tensor:
        return torch.tensordot(self.weights, stacked, 1) + self.offset


def fit_calibration(
    logits: Tensor,
    labels: Labels,
    usual: tuple[float, ...] = (1.0,),
    *,
    scale_spread: float = TEMPERATURE_SPREAD,
    head_spread: float = HEAD_SPREAD,
    trained_counts: np.ndarray | None = None,
    tau_spread: float = 0.0,
    bias_spread: float = 0.0,
    class_weights: np.ndarray | None = None,
) -> Calibration:
    """The calibration that best explains `labels`, for equal classes, from held-out [heads, rows, classes] logits.

    With few rows the weights stay near `usual`. Given the `trained_counts` of the classes, it also subtracts a
    multiple τ of their logarithm, as rare classes are memorised and then missed. With a `bias_spread`, each class
    also gets a shift of its own. `class_weights` are those of `Labels.weights`.
    """
    log_counts = torch.zeros(labels.num_classes) if trained_counts is None else torch.tensor(trained_counts).log()
    own_spread = head_spread if len(usual) > 1 else 0.0

    def calibration(point: Tensor) -> Calibration:
        """`point` is in standard deviations of the priors."""
        scale, tau, own, biases = point.split([1, 1, len(usual), labels.num_classes])
        weights = (scale_spread * scale + own_spread * own).clamp(-8, 8).exp() * torch.tensor(usual)
        return Calibration(weights, tau_spread * tau * (log_counts.mean() - log_counts) + bias_spread * biases)

    best = np.zeros(2 + len(usual) + labels.num_classes)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~labels.active))[: MAX_CELLS // labels.num_classes]
    if len(rows):
        logits, labels = logits[:, rows], labels.take(rows)
        weights, classes = (
            torch.tensor(labels.weights(class_weights), dtype=torch.float32),
            torch.tensor(labels.classes),
        )
        say = torch.bincount(classes, weights, labels.num_classes)
        log_prior = torch.where(say > 0, say, say[say > 0].min()).log()  # the weighted rows are not quite balanced

        @torch.enable_grad()
        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            point = torch.tensor(values, dtype=torch.float32, requires_grad=True)
            own = (calibration(point)(logits) + log_prior).log_softmax(1).gather(1, classes[:, None])[:, 0].exp()
            total = point @ point / 2 - weights @ (own + LABEL_NOISE / labels.num_classes).log()
            return total.item(), torch.autograd.grad(total, point)[0].double().numpy()

        # Far from calibrated, the floor flattens the loss, so the search starts from the best of a few scales.
        starts = [np.r_[log_scale / scale_spread, best[1:]] for log_scale in (-3, -2, -1, 0, 1)]
        best = min(starts, key=lambda start: loss(start)[0])
        best = scipy.optimize.minimize(loss, best, jac=True, method="L-BFGS-B", options={"ftol": 1e-5}).x
    return calibration(torch.tensor(best, dtype=torch.float32))


def fit_temperature(held_out: HeldOut) -> float:
    """One number, so the predicted class never changes."""
    return 1 / fit_calibration(torch.tensor(held_out.logits)[None], held_out.labels).weights.item()


def calibrate(
    held_out: HeldOut,
    validation: HeldOut,
    new_logits: np.ndarray,
    known_temperature: float | None = None,
    likely_temperature: float = np.inf,
) -> tuple[float, HeldOut]:
    """A model's temperature, and calibrated predictions that behave like its own on new images.

    With only borrowed predictions to go by, the model's `new_logits` are made as confident as those. A model that has
    reason to think itself better than its lenders gives a `likely_temperature`, which is believed up to a point.
    """
    errors = (validation if held_out.borrowed and len(validation.iid()) else held_out + validation.iid()).iid()
    if not (errors.borrowed and len(errors)):
        temperature = known_temperature or fit_temperature(errors)
        return temperature, errors.cooled(temperature)
    lenders = fit_temperature(errors)
    errors = errors.cooled(lenders)
    if known_temperature or not len(new_logits):
        return known_temperature or lenders, errors
    lent = _lent_confidence(new_logits, errors.logits)
    warmest = temperature_for(new_logits, lent)
    if likely_temperature >= warmest:
        return warmest, errors
    coldest = temperature_for(new_logits, lent + MOST_MENDED * lent**2 * (1 - lent))
    return float(np.clip(likely_temperature, coldest, warmest)), errors


def mean_confidence(logits: np.ndarray) -> float:
    return float(softmax(logits).max(axis=1).mean(dtype=float))


def temperature_for(logits: np.ndarray, confidence: float) -> float:
    """The temperature that gives `logits` this mean confidence."""

    def gap(log_temperature: float) -> float:
        return abs(mean_confidence(logits / np.exp(log_temperature)) - confidence)

    return float(np.exp(scipy.optimize.minimize_scalar(gap, bounds=(-4, 4), options={"xatol": 0.005}).x))


def _lent_confidence(logits: np.ndarray, reference: np.ndarray) -> float:
    """The mean confidence of the calibrated `reference`, class for class as `logits` guess them."""
    guesses = reference.argmax(axis=1)
    tally = np.bincount(logits.argmax(axis=1), minlength=logits.shape[1])
    return np.average(softmax(reference).max(axis=1), weights=(tally[guesses] + 0.1) / np.bincount(guesses)[guesses])

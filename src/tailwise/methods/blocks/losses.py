"""Losses on the pool's strong views. Each divides by the whole batch, never by the number of images kept."""

from torch import Tensor

from tailwise.core.records import Guess


def consistency(strong_logits: Tensor, guess: Guess, threshold: float) -> Tensor:
    """Cross-entropy of `[views, batch, classes]` logits against the guess's confident hard labels."""
    labels = guess.labels.expand(strong_logits.shape[:-1])
    log_likelihood = strong_logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0]
    return -(log_likelihood * (guess.confidence >= threshold)).mean()


def soft_consistency(strong_logits: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Cross-entropy against probabilities, with a weight for each image."""
    return -((targets.detach() * strong_logits.log_softmax(-1)).sum(-1) * weights).mean()

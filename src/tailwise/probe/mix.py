"""What is in the pool: which images belong to the task, and in what mix of classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tailwise.analysis import counting
from tailwise.analysis.evidence import Evidence, Examples
from tailwise.analysis.familiarity import Familiarity, strangers
from tailwise.probe.folds import Labels
from tailwise.probe.heads import Head

BENEFIT_OF_DOUBT = 0.1  # of a share's upper bound, added to it: a class taken for absent could learn nothing


class Mix(NamedTuple):
    shares: Tensor
    certainty: Tensor  # each share over its upper bound: near 0 where a class's pool images may all be false alarms


def familiar_rows(features: np.ndarray, labels: Labels, baseline: Head, pool: np.ndarray) -> np.ndarray:
    """All rows, unless more of them are unlike any labeled image than false alarms can explain."""
    flagged = Familiarity(_evidence(features, labels, baseline)).flags(pool)
    return np.flatnonzero(~flagged) if strangers(flagged, len(features)) else np.arange(len(pool))


def estimate_mix(labels: Labels, baseline: Head, pool: np.ndarray, fold: int) -> Mix:
    """From the labels-only head, corrected by its out-of-fold errors as `count` does. The fold's rows have no say."""
    head = baseline.blend.head(baseline.parts[fold]).numpy()
    logits = pool @ head[:-1] + head[-1]
    evidence = _evidence(np.zeros((len(labels.classes), 0)), labels, baseline)
    shares = counting.estimate_mix(replace(evidence, labeled=evidence.labeled.take(labels.training(fold))), logits)
    mix = torch.tensor(shares.share + BENEFIT_OF_DOUBT * shares.high + 0.1 / len(logits), dtype=torch.float32)
    return Mix(mix / mix.sum(), torch.tensor(shares.share / (shares.high + 1e-9), dtype=torch.float32).clamp_min(1e-3))


def _evidence(features: np.ndarray, labels: Labels, head: Head) -> Evidence:
    keys = np.zeros(len(features), np.uint64)
    examples = Examples(features, head.out_of_fold, labels.classes, labels.groups, labels.chosen, keys)
    return Evidence([""] * len(labels.counts), examples)

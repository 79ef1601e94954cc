"""The small network's final head: its trained one, averaged with a discriminant on its features.

The trained head favours the pool's common classes, and is sure of them. The discriminant does neither, so the network
can answer more images alone.
"""

import numpy as np
import torch

from tailwise.learners.coteaching import leaning_posteriors
from tailwise.learners.probe.discriminant import fit_discriminant
from tailwise.learners.probe.heads import Head
from tailwise.learners.probe.whitening import SAMPLE, Whitening
from tailwise.stats.outliers import NO_ROWS
from tailwise.stats.splits import Labels
from tailwise.stats.strata import fixed_sample

SHRINKAGE = 0.5
POOL_LABELS = 50.0  # the most labels that a class's pool images are worth


def with_discriminant(trained: Head, features: np.ndarray, labels: Labels, pool_logits: np.ndarray = NO_ROWS) -> Head:
    """`features` are of the labels, then of the pool, for which the blend gave `pool_logits`."""
    targets = labels.one_hot()
    if len(pool_logits):
        sure = np.square(leaning_posteriors(pool_logits))
        targets = np.r_[targets, sure * (POOL_LABELS / (sure.sum(0) + POOL_LABELS))]
    sample = features[fixed_sample(len(features), SAMPLE)]
    whitening = Whitening.fit(sample, labels.num_classes)
    raw = whitening.to_raw(fit_discriminant(whitening(features), torch.from_numpy(targets), SHRINKAGE)).numpy()
    discriminant = Head(raw[:-1].T, raw[-1])
    own, other = (head.logits(sample).std(axis=1).mean() for head in (trained, discriminant))
    discriminant = discriminant.scaled(float(own / (other + 1e-9)))
    return Head((trained.weight + discriminant.weight) / 2, (trained.bias + discriminant.bias) / 2)

"""A long-tailed task on embeddings, noisy enough that some pseudo-labels are wrong and some are not confident."""

from dataclasses import replace

import numpy as np
import torch

from tailwise.core.settings import Settings
from tailwise.encoders.neck import Neck
from tailwise.methods.composite import configure
from tailwise.sources.features import FeatureSource
from tailwise.stats.splits import Labels
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Setup

LABELED, POOL = (40, 12, 12, 4), (60, 30, 40, 20)


class MixingNeck(Neck):
    """Stands in for an encoder that trains."""

    def __init__(self, features):
        super().__init__(features)
        self.mix = torch.nn.Parameter(torch.zeros(self.width, self.width))

    def forward(self, features):
        features = super().forward(features)
        return features + features @ self.mix


def blobs(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 16))
    return (noise + 1.5 * np.eye(4).repeat(4, 1)[labels]).astype(np.float32), labels


def feature_setup(method, settings=None, *, labeled=LABELED, pool=POOL, order=(0, 1, 2, 3), device="cpu", **recipe):
    (known, labels), (unknown, _) = blobs(labeled, 0), blobs(pool, 1)
    source = FeatureSource(np.concatenate([known, unknown]), torch.device(device))
    quick = Recipe(steps=40, labeled_batch=16, pool_batch=16, threshold=0.8, rate=0.003, head_rate=10)
    return Setup(
        source=source,
        labels=Labels.of(np.array(order)[labels]),
        make_encoder=lambda: MixingNeck(source.sample),
        parts=configure(method, Settings(settings), pretrained=True),
        recipe=replace(quick, **recipe),
        engine=EngineConfig(compile="off", precision="float32"),
        pretrained=True,
    )


def held_out_logits(trainer):
    return trainer.predict(trainer.encode(blobs([50] * 4, 2)[0])).cpu()


def accuracy(trainer):
    return (held_out_logits(trainer).argmax(1).numpy() == blobs([50] * 4, 2)[1]).mean()

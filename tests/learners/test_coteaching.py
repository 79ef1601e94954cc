from dataclasses import replace

import numpy as np
import torch
from pictures import arrows
from tiny_backbone import tiny_small_network

from tailwise.augment.views import AugmentConfig
from tailwise.learners.coteaching import CoTeaching, CoTeachingConfig
from tailwise.learners.probe.heads import Head
from tailwise.learners.small_network import NETWORK_RECIPE, labels_only_parts
from tailwise.learners.training import Training
from tailwise.stats.splits import Labels
from tailwise.training.recipe import EngineConfig

LABELED, POOL, TEST = (arrows(dict.fromkeys((0, 90, 180), each), seed) for seed, each in enumerate((3, 150, 100)))


def test_the_pool_teaches_the_network_what_the_frozen_model_knows():
    network = tiny_small_network("tiny", 32, 20, AugmentConfig(flip=False), torch.device("cpu"))
    recipe, engine = replace(NETWORK_RECIPE, steps=400, rate=0.06), EngineConfig(precision="float32", compile="off")

    def accuracy(parts, pixels):
        training = Training(method="tailwind", parts=parts, recipe=recipe, engine=engine, seed=0)
        trainer, _ = network.fit(training, network.body.shrink(pixels), Labels.of(LABELED[1]), None)
        features = network.encode(trainer.state.average.encoder, TEST[0])
        return np.mean(Head.of(trainer.final_head()).logits(features).argmax(1) == TEST[1])

    truth = np.eye(3, dtype=np.float32)[np.r_[LABELED[1], POOL[1]]]
    frozen = 4 * truth + np.random.default_rng(0).standard_normal(truth.shape, np.float32)
    teaching = {CoTeaching: CoTeachingConfig(frozen, frozen[len(LABELED[1]) :], 1.0, network.encode)}
    taught = accuracy(labels_only_parts() | teaching, np.r_[LABELED[0], POOL[0]])
    assert taught > max(0.85, accuracy(labels_only_parts(), LABELED[0]) + 0.1)

"""The learners that take steps, on tasks that they fail when their learning is broken."""

import numpy as np
import pytest
import torch
from tiny_backbone import tiny_backbone

from tailwise.core.options import Options
from tailwise.core.settings import Settings
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import gather
from tailwise.data.listing import list_images
from tailwise.learners.base import Budget
from tailwise.learners.modes import PLANNERS
from tailwise.learners.modes.job import Job
from tailwise.learners.selection import fit_and_select
from tailwise.predictors.scoring import score_images

LABELS, POOL = [24, 8, 3], [30, 90, 180]
POOL_PRIOR = np.array(POOL) / sum(POOL)
PLAIN_VIEWS = {"augment.colour": False, "augment.cutout": False, "augment.operations": 0, "augment.turn": False}
TUNE_ALL = PLAIN_VIEWS | {"tune.share": 1, "train.rate": 3e-3}


class Tints:
    """The class is a faint tint, under noise and a brightness of each image's own."""

    def __init__(self, strength, size):
        self.strength, self.size = strength, size
        self.test, self.truth = self.draw([100] * 3, seed=2)

    def draw(self, counts, seed):
        labels, random = np.repeat(range(3), counts), np.random.default_rng(seed)
        colour = self.strength * np.eye(3)[labels] + random.normal(120, 40, (len(labels), 1))
        pixels = colour[:, None, None] + random.normal(0, 20, (len(labels), self.size, self.size, 3))
        return pixels.clip(0, 255).astype(np.uint8), labels

    def learn(self, settings, **options):
        (labeled, labels), (pool, _) = self.draw(LABELS, seed=0), self.draw(POOL, seed=1)
        dataset = gather(Catalog.from_memory(list(labeled), labels), list(pool), None)
        options = Options(img_size=self.size, **options)
        no_trial = {} if options.mode == "probe" or "trial.share" in settings else {"trial.share": 0}
        plan = PLANNERS[options.mode](Job(dataset, options, Settings(settings | no_trial), torch.device("cpu"), None))
        return fit_and_select(plan.learners, plan.read(Budget())).candidates

    def guesses(self, candidate):
        return score_images(candidate.predictor, list_images(list(self.test))).summaries.top.guesses

    def accuracy(self, candidate):
        return np.mean(self.guesses(candidate) == self.truth)


@pytest.fixture
def backbone(tmp_path):
    return str(tiny_backbone(tmp_path))


def test_a_method_on_features_learns_and_is_cross_validated(backbone):
    task = Tints(20, 28)
    _, acr = task.learn({}, mode="probe", method="acr", model=backbone, steps=60)
    assert task.accuracy(acr) > 0.78
    assert acr.held_out.correct.mean() > 0.78


def test_tuning_finds_what_the_frozen_backbone_misses(backbone):
    task = Tints(10, 28)
    *frozen, tuned = task.learn(TUNE_ALL, mode="tune", model=backbone, steps=80)
    assert task.accuracy(tuned) > max(map(task.accuracy, frozen)) + 0.08


def test_the_student_is_taught_the_right_classes_in_the_pools_proportions(backbone):
    """The saved head is fitted afresh, which would hide a student that was taught wrongly."""
    task = Tints(20, 28)
    student = task.learn(TUNE_ALL, mode="tune", model=backbone, steps=80)[-1].trainer
    assert student.method.parts["student"].targets.mean(0).tolist() == pytest.approx(POOL_PRIOR, abs=0.12)
    assert np.mean(student.predict(student.encode(task.test)).argmax(1).numpy() == task.truth) > 0.85


def test_the_tilt_favours_the_class_with_the_fewest_labels(backbone):
    task = Tints(10, 28)
    level, tilted = (task.learn({"tune.tilt": tilt}, mode="tune", model=backbone, steps=1)[-1] for tilt in (0, 1))
    assert np.mean(task.guesses(tilted) == 2) > np.mean(task.guesses(level) == 2) + 0.1


def test_quota_finds_a_reversed_pool_and_learns_every_class_from_it():
    task = Tints(20, 8)
    settings = PLAIN_VIEWS | {"quota.least_steps": 0, "train.labeled_batch": 8, "train.pool_batch": 24}
    (quota,) = task.learn(settings, mode="scratch", recipe="fast", model="wrn-10-1", steps=90)
    assert quota.trainer.method.parts["quota"].prior.tolist() == pytest.approx(POOL_PRIOR, abs=0.12)
    assert task.accuracy(quota) > 0.92


@pytest.mark.parametrize("mode", ["tune", "scratch"])
def test_a_trial_measures_a_network_on_labels_that_it_never_saw(backbone, mode):
    """The tints are invisible, so only a network that had seen the held-out labels would get them right."""
    task, small = Tints(0, 28 if mode == "tune" else 8), {"train.labeled_batch": 16, "train.pool_batch": 8}
    options = {"model": backbone} if mode == "tune" else {"model": "wrn-10-1", "recipe": "fast", "method": "la"}
    settings = (TUNE_ALL if mode == "tune" else PLAIN_VIEWS) | small | {"trial.share": 1, "augment.shift": 0}
    best = task.learn(settings | {"augment.flip": False}, mode=mode, steps=60, **options)[-1]
    features = best.features()
    assert np.mean(best.head.logits(features.labeled).argmax(1) == features.labels.classes) > 0.95
    assert best.held_out.source == "trial" and set(best.held_out.labels.classes) == {0, 1, 2}
    assert best.held_out.correct.mean() < 0.8

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from toy import colours, toy_setup

import tailwise
from tailwise.core.settings import Settings
from tailwise.data.catalog import Catalog
from tailwise.encoders.image import scratch_encoder
from tailwise.methods.composite import configure
from tailwise.methods.quota import _steadied
from tailwise.training import time_budget
from tailwise.training.loop import train
from tailwise.training.muon import update_filters
from tailwise.training.presets import PRESETS
from tailwise.training.trainer import Trainer

COUNTS = torch.tensor([500, 299, 179, 107, 64, 38, 23, 13, 8, 5.0])


def test_muon_steps_along_the_gradients_singular_vectors():
    weight, gradient = torch.randn(2, 8, 4, 3, 3, generator=torch.Generator().manual_seed(0))
    scaled = weight * 8**0.5 / weight.norm()
    update_filters([(weight, gradient, torch.zeros_like(weight))], torch.tensor(0.1), 0.9, torch.float32)
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    step = left.T @ (scaled - weight).flatten(1) @ right.T / 0.1
    torch.testing.assert_close(step, step.diag().diag(), atol=1e-3, rtol=0)
    assert step.diag().min() > 0.6 and step.diag().max() < 1.3


def test_the_stem_whitens_patches():
    store = np.random.default_rng(0).integers(128, size=(300, 12, 12, 3)).cumsum(1).astype(np.uint8)
    encoder = scratch_encoder("quick-6-8", store)
    patches = (
        torch.conv2d(encoder.normalised(torch.tensor(store)), encoder.body.whitening[:12]).transpose(0, 1).flatten(1)
    )
    torch.testing.assert_close(patches @ patches.T / patches.shape[1], torch.eye(12), atol=0.01, rtol=0)


def test_steadying_removes_noise_near_a_power_and_keeps_other_shapes():
    noisy = torch.tensor([0.11, 0.1, 0.09, 0.11, 0.12, 0.08, 0.11, 0.07, 0.13, 0.08])
    assert (_steadied(noisy, COUNTS) - 0.1).abs().sum() < 0.4 * (noisy - 0.1).abs().sum()
    middle = COUNTS[[8, 6, 4, 2, 0, 1, 3, 5, 7, 9]] / COUNTS.sum()
    assert (_steadied(middle, COUNTS) - middle).abs().sum() / 2 < 0.04


def quota_setup(**settings):
    recipe = replace(PRESETS["fast"].recipe, steps=60, labeled_batch=8, pool_batch=16)
    return replace(toy_setup(), recipe=recipe, parts=configure("quota", Settings(settings)))


def test_quota_finds_a_reversed_pool_from_labels_that_each_fold_never_saw():
    left_out = {}

    def note(trainer):
        left_out[trainer.stage.name] = set(range(31)) - set(trainer.labeled[0].tolist())
        return {}

    trainer, history = train(quota_setup(**{"quota.least_steps": 0}), monitor=note)
    assert sorted(row for rows in left_out.values() for row in rows) == list(range(31)) and not left_out["main"]
    assert history[-1]["estimated_mix"] == pytest.approx([0.1, 0.3, 0.6], abs=0.12)
    images, labels = colours([10, 10, 10], 9)
    assert np.mean(trainer.predict(trainer.encode(images)).argmax(1).numpy() == labels) > 0.9


def test_quota_holds_a_group_out_together():
    setup, groups, trained = quota_setup(**{"quota.least_steps": 0}), np.arange(31) // 3, {}

    def note(trainer):
        trained[trainer.stage.name] = np.isin(np.arange(31), trainer.labeled[0])
        return {}

    train(replace(setup, labels=replace(setup.labels, groups=groups)), monitor=note, until=60)
    assert len(trained) == 3
    for kept in trained.values():
        assert not kept.all() and not set(groups[kept]) & set(groups[~kept])


def test_a_short_quota_run_is_labels_only_training_of_the_same_cost():
    setup = quota_setup()
    setup = replace(setup, recipe=replace(setup.recipe, steps=5))
    labels_only = replace(setup, parts=configure("la"), recipe=replace(setup.recipe, steps=21))
    torch.testing.assert_close(*(train(each)[0].final_head().weight for each in (setup, labels_only)), rtol=0, atol=0)


@pytest.mark.parametrize("seconds", [20, 110, 150, 400])
def test_a_time_limit_counts_the_folds_before_deciding_on_the_pool(seconds, monkeypatch):
    # Of labels alone; three times as long with the pool.
    monkeypatch.setattr(time_budget, "_seconds_per_step", lambda trainer: 0.03)
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: 0))
    setup = quota_setup()
    setup = replace(setup, recipe=replace(setup.recipe, steps=250_000), engine=replace(setup.engine, compile="off"))
    stages = Trainer(time_budget.within_budget(setup, deadline=seconds)).stages
    assert sum(stage.steps * (0.09 if stage.name == "main" else 0.03) for stage in stages) == pytest.approx(
        1.05 * seconds, rel=0.01
    )
    assert (stages[-1].name == "main") == (seconds > 115)


def test_the_default_recipe_learns_images_that_have_no_edges(tmp_path):
    def flat(counts, seed):
        labels, random = np.repeat(range(3), counts), np.random.default_rng(seed)
        pixels = 40 + 160 * np.eye(3)[labels][:, None, None] + random.integers(-2, 3, (len(labels), 16, 16, 3))
        return Catalog.from_memory(list(pixels.astype(np.uint8)), labels)

    options = {"img_size": 16, "steps": 200, "set": {"train.labeled_batch": 32}, "device": "cpu"}
    model = tailwise.fit(flat([3, 7, 16], 0), out=tmp_path / "run", mode="scratch", **options)
    assert model.evaluate(flat([10, 10, 10], 1))["balanced_accuracy"] == 1


@pytest.mark.parametrize("flip", [True, False])
def test_the_saved_model_ignores_mirroring_unless_flips_are_off(flip, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(8, 12, 12, 3), dtype=np.uint8)
    options = {"img_size": 12, "steps": 3, "set": {"augment.flip": flip}, "device": "cpu"}
    tailwise.fit(Catalog.from_memory(list(images), [0, 1] * 4), out=tmp_path, mode="scratch", **options)
    model = tailwise.load(tmp_path, "cpu")
    assert np.allclose(model.predict_proba(images), model.predict_proba(images[:, :, ::-1]), atol=1e-6) == flip


def test_the_network_grows_with_the_run_the_classes_and_the_pool():
    choose = PRESETS["fast"].network_for
    assert [choose(steps, 10, 40_000) for steps in (2500, 6000, 24_000)] == ["quick-6-32", "quick-6-64", "quick-9-96"]
    assert choose(2500, 100, 40_000) == choose(24_000, 10, 10_000) == "quick-6-64"
    assert choose(6000, 10, 40_000, timed=True) == "quick-6-32"

from dataclasses import replace

import numpy as np
import pytest
import torch
from replay import replay_steps
from toy import colours, toy_setup
from toy_features import feature_setup

from tailwise.bench.cells import parse_cell
from tailwise.bench.protocol import RunSpec, make_protocol
from tailwise.core.errors import UserError
from tailwise.core.settings import Settings
from tailwise.methods.acr import ACR
from tailwise.methods.composite import configure
from tailwise.methods.paced_acr import PacedACR
from tailwise.training.loop import train
from tailwise.training.trainer import Trainer

PACED = {"acr.paced": True, "acr.tau": 2, "acr.target_tau": 2}


def trained(settings=None, **options):
    trainer, history = train(feature_setup("acr", PACED | (settings or {}), **{"steps": 200} | options))
    return trainer, trainer.method.parts["acr"], history


@pytest.mark.parametrize(("recipe", "expected"), [("paper", ACR), ("published", ACR), ("fast", PacedACR)])
def test_the_papers_recipes_keep_the_published_method(recipe, expected):
    spec = RunSpec(make_protocol(recipe=recipe), parse_cell("cifar10-reversed"), "acr", 0)
    assert expected in spec.config().parts


def test_the_published_method_can_be_had_under_the_fast_recipe():
    assert ACR in configure("acr", Settings({"acr.paced": False}), fast=True)


def test_it_starts_without_the_pool_and_takes_the_steps_asked_for():
    trainer = Trainer(feature_setup("acr", PACED, steps=50))
    assert [stage.steps for stage in trainer.stages] == [5, 15, 30]
    assert [layout.strong_views for layout in trainer.layouts] == [0, 0, 2]


def test_the_strength_follows_how_well_the_labels_are_known():
    young, old = (trained(steps=steps)[2][-1]["labeled_tau"] for steps in (5, 400))
    assert 1 <= young < 1.5 and 1.7 < old <= 2


@pytest.mark.parametrize("pool", [(200, 60, 60, 20), (20, 60, 60, 200), (20, 240, 20, 60)])
def test_the_pseudo_labels_keep_to_the_pools_mix(pool):
    trainer, acr, _ = trained(pool=pool, labeled_in_pool=False)
    mix, labels = np.array(pool) / sum(pool), trainer.state.pseudo_labels
    estimate, kept = acr.estimate.numpy(), labels[labels >= 0].numpy()
    for found in (estimate, np.bincount(kept) / len(kept)):
        assert np.abs(found - mix).sum() < 0.5 * np.abs(0.25 - mix).sum()  # far nearer than equal shares are


def test_the_logged_tau_is_higher_for_a_reversed_pool_than_for_a_consistent_one():
    consistent, reversed_ = (trained(pool=pool)[2][-1]["tau"] for pool in ((200, 60, 60, 20), (20, 60, 60, 200)))
    assert reversed_ > consistent + 0.5


@pytest.mark.parametrize("name", ["momentum", "warmup", "refresh_every"])
def test_a_setting_that_would_do_nothing_is_refused(name):
    with pytest.raises(UserError, match=f"no use for acr.{name}"):
        trained({f"acr.{name}": 1})


def test_without_adaptation_the_pool_is_not_measured():
    _, acr, _ = trained({"acr.adaptive": False}, pool=(20, 60, 60, 200))
    torch.testing.assert_close(acr.estimate, torch.full((4,), 0.25))


def test_a_run_resumes_exactly_inside_and_between_its_stages(tmp_path):
    whole = trained(steps=50)[0]
    for until in (3, 5, 10, 20, 33, None):
        resumed, _ = train(feature_setup("acr", PACED, steps=50), tmp_path, until=until)
    torch.testing.assert_close(resumed.state.tensors(), whole.state.tensors(), rtol=0, atol=0)


def test_a_replayed_run_matches_an_eager_one(monkeypatch):
    eager = trained(steps=50)[0]
    replays = replay_steps(monkeypatch)
    torch.testing.assert_close(trained(steps=50)[0].state.tensors(), eager.state.tensors(), rtol=1e-3, atol=1e-3)
    assert len(replays) == 3


def test_it_finds_the_rare_class_in_pixels():
    setup = toy_setup("acr", steps=60, strong_views=1, rate=0.1)
    trainer, _ = train(replace(setup, parts=configure("acr", fast=True)))
    images, labels = colours([20, 20, 20], 5)
    assert (trainer.predict(trainer.encode(images)).argmax(1).numpy() == labels).mean() > 0.8

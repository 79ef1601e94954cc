"""A loss that cannot change the model is named, and one that acts by a roundabout way is let be."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from tiny_backbone import tiny_backbone
from torch import nn
from toy import QUICK_FIT, SMALL_BATCHES, write_folders
from toy_features import feature_setup, held_out_logits

import tailwise
from tailwise.encoders.neck import Neck
from tailwise.methods import Guess, Part, consistency, linear_head, registry
from tailwise.training import trainer
from tailwise.training.loop import train

SUPCON = Path(__file__).parents[2] / "examples" / "supcon.py"


class Probe(Part):
    """A head of its own, which nothing reads."""

    name, uses_pool = "probe", True

    def __init__(self, config, task):
        super().__init__(config, task)
        self.head = linear_head(task)
        self.stored = nn.Buffer(torch.zeros(2, task.num_classes))

    def losses(self, step):
        return {"own": F.cross_entropy(self.head(step.features.labeled), step.labels)}


class OnFeatures(Probe):
    def losses(self, step):
        return {"own": (step.features.strong - step.features.weak).square().mean()}


class WithQueue(Probe):
    def observe(self, step):
        self.stored.copy_(self.head(step.features.weak[:2]))

    def losses(self, step):
        own = (self.head(step.features.weak) @ self.stored.clone().T).square().mean()
        return {"own": own, "pool": consistency(step.logits.strong, step.guess, 0.5)}


class Teaching(Probe):
    """Only by hard labels, and none of them is confident at the start."""

    def losses(self, step):
        guess = Guess.of(self.head(step.features.weak))
        return super().losses(step) | {"pool": consistency(step.logits.strong, guess, 0.95)}


class ByABuffer(Probe):
    def observe(self, step):
        self.stored[1] = self.head(step.features.weak).mean(0)

    def adjust(self, logits, batch):
        return logits + self.stored.sum(0)


class Refreshing(ByABuffer):
    refresh_every, observe = 5, Part.observe

    def refresh(self, run):
        self.stored[0] = self.head(run.features(range(8))).mean(0)


class Final(Probe):
    final_head = True

    def predict(self, features):
        return self.head(features)


def setup_of(part, *, cached, **recipe):
    setup = replace(feature_setup("supervised", **recipe), parts={part: part.Config()})
    return replace(setup, make_encoder=lambda: Neck(setup.source.sample)) if cached else setup


def changes_the_model(part, monkeypatch):
    """The oracle: training with the term, and with none of it."""

    class Without(part):
        def losses(self, step):
            terms = super().losses(step)
            return terms | {"own": 0 * terms["own"]}

    monkeypatch.setattr(trainer, "check_losses", lambda *_: None)
    return not torch.equal(*(held_out_logits(train(setup_of(each, cached=True))[0]) for each in (part, Without)))


@pytest.mark.parametrize("part", [OnFeatures, Probe, WithQueue])
def test_a_loss_that_needs_the_encoder_is_refused_on_cached_features_only(part, monkeypatch, caplog):
    with pytest.raises(tailwise.UserError, match=r"The loss 'own' .* cached features.* --mode tune"):
        train(setup_of(part, cached=True))
    train(setup_of(part, cached=False, steps=1))
    assert not caplog.text and not changes_the_model(part, monkeypatch)


@pytest.mark.parametrize("part", [Teaching, ByABuffer, Refreshing, Final])
def test_a_loss_that_acts_by_another_way_is_let_be(part, monkeypatch, caplog):
    train(setup_of(part, cached=True, steps=1))
    assert not caplog.text and changes_the_model(part, monkeypatch)


def test_a_loss_on_weak_views_that_have_no_gradient_draws_a_warning(caplog):
    class OnWeakViews(Probe):
        def losses(self, step):
            return {"own": step.features.weak.square().mean()}

    train(setup_of(OnWeakViews, cached=False, steps=1))
    assert not caplog.text
    train(setup_of(OnWeakViews, cached=False, steps=1, weak_gradients=False))
    assert "The loss 'own' is logged, but" in caplog.text


@pytest.mark.parametrize("weak_gradients", [True, False])
@pytest.mark.parametrize("method", sorted(registry.registered()))
def test_of_our_methods_only_daso_has_an_idle_loss(method, weak_gradients, caplog):
    setup = feature_setup(method, {"quota.least_steps": 0}, steps=10, weak_gradients=weak_gradients)
    train(replace(setup, make_encoder=lambda: Neck(setup.source.sample)))
    assert re.findall(r"The loss '(.*?)'", caplog.text) == ["align"] * (method == "daso")


def test_a_contrastive_plugin_is_refused_on_cached_features_and_acts_elsewhere(tmp_path, forget_plugins):
    root, backbone = write_folders(tmp_path), {"model": tiny_backbone(tmp_path / "backbone"), "img_size": 28}

    def fit(out, weight=1, **options):
        options["set"] = SMALL_BATCHES | {"supcon.weight": weight} | ({"trial.share": 0} if "mode" in options else {})
        tailwise.fit(root / "labeled", out=root / out, plugin=SUPCON, method="supcon+la", **options)
        return json.loads((root / out / "model.json").read_bytes())["sha256"]

    with pytest.raises(tailwise.UserError, match="The loss 'supcon'"):
        fit("cached", **backbone)
    assert not (root / "cached").exists()
    assert len({fit(f"tuned{weight}", weight, mode="tune", steps=3, **backbone) for weight in (0, 1)}) == 2
    fit("scratch", **QUICK_FIT | {"mode": "scratch"})
    log = [json.loads(line)["loss_supcon"] for line in (root / "scratch" / "metrics.jsonl").read_bytes().splitlines()]
    assert sum(log[-3:]) < sum(log[:3])
    assert tailwise.load(root / "scratch").evaluate(root / "test")["balanced_accuracy"] > 0.9

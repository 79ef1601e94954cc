"""A caller's own module, and timm's networks, from the fit to the export."""

import json
import subprocess
import sys

import numpy as np
import pandas
import pytest
import timm
import torch
from torch import nn
from toy import CLASSES, SMALL_BATCHES, colours, write_folders

import tailwise
from tailwise.training.trainer import Trainer

QUICK = {"img_size": 8, "device": "cpu", "set": SMALL_BATCHES | {"trial.share": 0}}
IMAGES, LABELS = colours([4, 4, 4], 9)


class LeNet(nn.Module):
    """As people write them: with `view`, dropout and a plain tensor."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.convolution = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2))
        self.dense = nn.Sequential(nn.Dropout(0.2), nn.Linear(72, 12))
        self.gain = torch.full((12,), 2.0)

    def forward(self, x):
        return self.dense(self.convolution(x).view(x.size(0), -1)) * self.gain


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_folders(tmp_path_factory.mktemp("own"))


def fit(root, out, model, **options):
    return tailwise.fit(root / "labeled", root / "pool", out=out, model=model, **QUICK | options)


def checksum(run):
    return json.loads((run / "model.json").read_bytes())["sha256"]


def test_it_learns_and_is_saved_without_its_code(root, tmp_path):
    module = LeNet()
    model = fit(root, tmp_path / "run", module, mode="scratch", method="fixmatch+la", steps=60, val=root / "test")
    assert model.predict(IMAGES).tolist() == [CLASSES[label] for label in LABELS]
    torch.testing.assert_close(module.state_dict(), LeNet().state_dict(), rtol=0, atol=0)
    assert module.training and not list(model.run.glob(".start*"))
    saved = model.saved.predictor.network.encoder.body.state_dict().values()
    assert not any(torch.equal(tensor, module.dense[1].weight) for tensor in saved)

    command = [sys.executable, "-m", "tailwise", "predict", "run", root / "test", "--out", "p.csv", "--device", "cpu"]
    subprocess.run(command, cwd=tmp_path, check=True)
    predicted = pandas.read_csv(tmp_path / "p.csv", dtype=str)["label"]
    assert predicted.tolist() == model.predict(root / "test").tolist()
    assert model.export(tmp_path / "model.onnx").exists()  # which checks it against the model


def test_frozen_it_gives_the_modules_own_features(root, tmp_path):
    module = LeNet()
    module.pretrained_cfg = {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.2, 0.1), "input_size": (3, 8, 8)}
    model = tailwise.fit(root / "labeled", out=tmp_path / "run", model=module, mode="probe")
    normalised = (IMAGES / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.2, 0.1]
    expected = module.eval()(torch.tensor(normalised).float().permute(0, 3, 1, 2).contiguous())
    torch.testing.assert_close(model.saved.predictor.network.features(torch.tensor(IMAGES)), expected)
    assert model.evaluate(root / "test")["balanced_accuracy"] > 0.9
    assert model.export(tmp_path / "model.onnx").exists()


def test_tuning_changes_its_last_layer_only(root, tmp_path):
    settings = QUICK["set"] | {"tune.share": 0.85}
    model = fit(root, tmp_path / "run", LeNet(), mode="tune", steps=5, set=settings)
    first, *_, last = (each for each in model.saved.predictor.network.encoder.parameters() if each.ndim > 1)
    assert torch.equal(first, LeNet().convolution[0].weight) and not torch.equal(last, LeNet().dense[1].weight)


def test_a_script_that_is_run_again_resumes_exactly(root, tmp_path, monkeypatch, caplog):
    options = {"mode": "scratch", "steps": 8, "set": SMALL_BATCHES}
    fit(root, tmp_path / "whole", LeNet(), **options)
    advance = Trainer.advance

    def interrupted(trainer, skip=0):  # in the trial, so that the run itself has yet to take its start weights
        if trainer.number == 2:
            raise KeyboardInterrupt
        advance(trainer, skip)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "advance", interrupted)
        fit(root, tmp_path / "cut", LeNet(), **options | {"set": SMALL_BATCHES | {"engine.checkpoint_seconds": 0}})
    other = LeNet()
    other.convolution[2] = nn.GELU()
    with pytest.raises(tailwise.UserError, match="network: was"):
        fit(root, tmp_path / "cut", other, resume=True, **options)
    fit(root, tmp_path / "cut", LeNet(seed=1), resume=True, **options)
    assert checksum(tmp_path / "cut") == checksum(tmp_path / "whole")
    assert "the weights that it began with" in caplog.text


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LeNet, "Call it"),
        (nn.Conv2d(1, 4, 3), r"failed on images of shape \[2, 3, 8, 8\]"),
        (nn.Conv2d(3, 4, 3), r"returned \[2, 4, 6, 6\]"),
        (Calls(lambda x: {"features": x}), "returned dict"),
        (Calls(lambda x: x.flatten(1) * (1 if x.sum() > 0 else 2)), "branch on a tensor's values"),
        (Calls(lambda x: (x - x.mean(0)).flatten(1)), "whatever else is in the batch"),
        (Calls(lambda x: nn.functional.dropout(x).flatten(1)), "same finite features"),
        ("resnet81", "Unknown network.*resnet18"),
        ("resnet18.a1_in1k", "names weights"),
        ("test_vit", "does not run at 8 pixels.*--img-size 160"),
    ],
)
def test_what_cannot_work_is_refused_before_training(root, tmp_path, model, message):
    with pytest.raises(tailwise.UserError, match=message):
        fit(root, tmp_path / "run", model, mode="scratch", steps=1)
    assert not (tmp_path / "run").exists()


def test_the_mode_must_be_said(root, tmp_path):
    with pytest.raises(tailwise.UserError, match="give the mode"):
        fit(root, tmp_path / "run", LeNet(), method="acr")


def test_a_timm_module_loses_its_classifier(root, tmp_path):
    module = timm.create_model("test_resnet")
    model = tailwise.fit(root / "labeled", out=tmp_path / "run", model=module, mode="probe", img_size=16)
    assert model.saved.predictor.network.head.in_features == module.num_features != module.num_classes


@pytest.mark.parametrize(("name", "size"), [("test_resnet", 16), ("test_vit", 32)])
def test_timm_from_scratch(root, tmp_path, name, size):
    model = fit(root, tmp_path / "run", name, mode="scratch", method="la", img_size=size, steps=80)
    assert np.mean(model.predict(IMAGES) == np.array(CLASSES)[LABELS]) > 0.9


def test_it_can_be_the_default_fits_backbone(root, tmp_path, small_network):
    model = tailwise.fit(root / "labeled", root / "pool", out=tmp_path, model=LeNet(), mode="auto", img_size=8, steps=5)
    assert model.predict(IMAGES).tolist() == [CLASSES[label] for label in LABELS]

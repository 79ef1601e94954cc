"""The probe and tune modes from folders, on a tiny backbone."""

import json
import logging
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pictures import colour_folders, put
from safetensors.torch import load_file
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.core.errors import UserError
from tailwise.data.dataset import gather
from tailwise.encoders.backbones import load_pretrained
from tailwise.learners import tuned
from tailwise.learners.reading import read_embeddings
from tailwise.report.findings import load_findings
from tailwise.sources.embed import Embedder

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def job(tmp_path):
    labeled = colour_folders(tmp_path / "labeled", {"blue": 3, "green": 7, "red": 16})
    pool = colour_folders(tmp_path / "pool", {"blue": 30, "green": 10, "red": 5}, seed=1)
    test = colour_folders(tmp_path / "test", {"blue": 5, "green": 5, "red": 5}, seed=2)
    model = tiny_backbone(tmp_path / "model")

    def fit(out="run", unlabeled=pool, device="cpu", **options):
        fitted = tailwise.fit(
            labeled, unlabeled, out=tmp_path / out, model=model, img_size=28, device=device, **options
        )
        return fitted, json.loads((tmp_path / out / "run.json").read_text())["summary"]

    return SimpleNamespace(fit=fit, labeled=labeled, pool=pool, test=test, model=model, run=tmp_path / "run")


@pytest.mark.parametrize("device", DEVICES)
def test_the_default_fit_learns_says_its_plan_and_travels(job, device, caplog):
    put(job.pool / "broken.png", b"no image")
    put(job.labeled / "blue" / "broken.png", b"nor this")
    with caplog.at_level(logging.INFO, "tailwise"):
        _, summary = job.fit(device=device)
    assert "Plan: tailwind" in caplog.text
    assert "cross-validated balanced accuracy is 100.0%" in caplog.text
    assert summary["pool images used"] == 45
    shutil.rmtree(job.model)
    assert tailwise.load(job.run, device="cpu").evaluate(job.test)["balanced_accuracy"] == 1


def test_a_refit_embeds_only_what_is_new(job):
    first = job.fit(set={"probe.pool": 20})[1]
    assert (first["pool images used"], first["images newly embedded"]) == (20, 46)
    colour_folders(job.labeled, {"yellow": 4})
    model, second = job.fit("again", set={"probe.pool": 20})
    assert (second["pool images used"], second["images newly embedded"]) == (20, 4)
    model.predict(job.pool)
    third = job.fit("after predicting")[1]
    assert (third["pool images used"], third["images newly embedded"]) == (45, 0)


def test_with_no_pool_the_labels_only_model_is_saved(job):
    assert job.fit(unlabeled=None)[0].evaluate(job.test)["balanced_accuracy"] == 1
    assert "labels alone" in load_findings(job.run)["pool_verdict"]
    with pytest.raises(UserError, match="learns from unlabeled images"):
        job.fit("other", unlabeled=None, method="acr")


def test_a_named_method_is_the_one_saved_and_is_cross_validated(job):
    model, summary = job.fit(method="acr", steps=30, val=job.test)
    assert summary["method"] == "acr"
    assert model.evaluate(job.test)["balanced_accuracy"] == 1
    assert "The saved model is acr's" in load_findings(job.run)["pool_verdict"]
    assert model.saved.labeled.errors.correct.tolist() == [True] * (26 + 15)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"unlabeled": None}, {"method": "acr"}])
def test_tuning_changes_the_last_layers_alone(job, device, options):
    switches = {"tune.share": 0.25, "augment.colour": False, "augment.flip": False, "augment.cutout": False}
    if "method" in options:  # its loss can round to zero on so easy a task
        switches["train.weight_decay"] = 0.1
    model, summary = job.fit(mode="tune", steps=6, device=device, set=switches, **options)
    before, after = load_file(job.model / "model.safetensors"), load_file(job.run / "model.safetensors")
    changed = {name for name, value in before.items() if not torch.equal(value, after[f"encoder.body.model.{name}"])}
    assert "blocks.1.mlp.fc2.weight" in changed
    assert not [name for name in changed if name.startswith(("blocks.0", "patch_embed"))]
    assert summary["steps"] == 6
    assert model.evaluate(job.test)["balanced_accuracy"] == 1


def test_an_interrupted_tuning_resumes_to_the_same_weights(job, monkeypatch):
    whole = job.fit("whole", mode="tune", steps=6)[0].saved.predictor.network.state_dict()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        train = tuned.train

        def interrupted(*args, **options):
            train(*args, until=3, **options)
            raise KeyboardInterrupt

        patch.setattr(tuned, "train", interrupted)
        job.fit(mode="tune", steps=6)
    resumed = job.fit(mode="tune", steps=6, resume=True)[0].saved.predictor.network.state_dict()
    torch.testing.assert_close(resumed, whole)


@pytest.mark.parametrize("mode", ["probe", "tune"])
def test_a_time_limit_that_has_passed_still_gives_a_model(job, mode):
    model, summary = job.fit(mode=mode, time_limit=0.001, val=job.test)
    assert "steps" not in summary
    assert model.evaluate(job.test)["balanced_accuracy"] == 1


def test_out_of_time_every_class_keeps_labels_and_rows_stay_aligned(job):
    put(job.labeled / "green" / "000.png", b"no image")
    embedder = Embedder(load_pretrained(str(job.model), 28), torch.device("cpu"))
    embedder.engine.batch_size = 3
    dataset = gather(job.labeled, job.pool, job.test)
    hurried = read_embeddings(dataset, embedder, np.arange(45), deadline=0)
    assert np.bincount(hurried.dataset.labels).max() == 2
    assert len(hurried.pool) == 0
    for data in (hurried, read_embeddings(dataset, embedder, np.array([40, 3, 17]))):
        kept = data.dataset
        for features, images in (
            (data.labeled, kept.labeled),
            (data.val, kept.val),
            (data.pool, kept.pool.take(data.pool_rows)),
        ):
            assert np.array_equal(features, embedder.collect(images, "").features)

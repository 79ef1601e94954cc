"""Wrong answers that came with exit status 0, and leaks from the run folder."""

import json
import shutil

import numpy as np
import pytest
import torch
from pictures import COLOURS, colour_folders, noisy
from tiny_backbone import tiny_backbone

import tailwise as package
from tailwise.learners import plan

SMALL = {"train.labeled_batch": 8, "train.pool_batch": 8}


@pytest.fixture
def backbone(tmp_path):
    return {"model": tiny_backbone(tmp_path / "secret" / "vit"), "img_size": 28, "device": "cpu"}


@pytest.fixture
def labeled(tmp_path):
    return colour_folders(tmp_path / "labeled", {"red": 16, "green": 10, "blue": 6})


def test_damaged_weights_are_refused(tailwise, labeled, backbone, tmp_path):
    package.fit(labeled, out="run", **backbone)
    weights = tmp_path / "run" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4000] + bytes(4000))
    assert "damaged" in tailwise("predict", "run", labeled, "--out", "p.csv", status=2)
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize("variant", [{"seed": 1}, {"embed_dim": 16}])
def test_the_evidence_of_another_run_is_refused(tailwise, labeled, backbone, tmp_path, variant):
    package.fit(labeled, out="run", **backbone)
    package.fit(labeled, out="other", **backbone | {"model": tiny_backbone(tmp_path / "other vit", **variant)})
    shutil.copy("other/evidence.npz", "run")
    assert "different runs" in tailwise("count", "run", labeled, "--out", "c.csv", status=2)


def test_eval_leaves_out_the_images_that_trained_the_model(tailwise, labeled, backbone, tmp_path):
    package.fit(labeled, out="run", **backbone)
    assert "trained on all" in tailwise("eval", "run", labeled, status=2)
    mixed = shutil.copytree(labeled, tmp_path / "mixed")
    colour_folders(tmp_path / "new", {"blue": 2}, seed=5)
    shutil.move(tmp_path / "new" / "blue", mixed / "red" / "wrongly labeled")
    result = json.loads(tailwise("eval", "run", mixed, "--json"))
    assert (result["accuracy"], result["trained_on"]) == (0, 32)
    assert "Left out 32 images that the model was trained on" in tailwise("eval", "run", mixed)


@pytest.mark.parametrize("mode", ["tune", "scratch"])
def test_an_unknown_class_in_the_pool_is_set_apart(labeled, backbone, tmp_path, mode):
    pool = colour_folders(tmp_path / "pool", {"red": 30, "green": 30, "blue": 10, "yellow": 30}, seed=1)
    options = backbone | {"steps": 6} if mode == "tune" else {"model": "wrn-10-1", "img_size": 8, "steps": 40}
    model = package.fit(labeled, pool, out=tmp_path / "run", mode=mode, set=SMALL, **options)
    counts = model.count(pool, by="folder").groupby("folder")["unfamiliar"].sum()
    assert counts["yellow"] >= 27 and counts.drop("yellow").sum() <= 10
    assert model.count(pool).set_index("class")["count"]["(other)"] == pytest.approx(30, abs=8)


@pytest.mark.parametrize("method", ["supervised", "fixmatch"])
def test_balanced_probabilities_hold_no_label_prior(tmp_path, method):
    """The two classes look alike, so nothing but the labels' 9 to 1 could tell them apart."""
    colour_folders(tmp_path / "labeled" / "common", {"red": 180})
    colour_folders(tmp_path / "labeled" / "rare", {"red": 20}, seed=1)
    pool = colour_folders(tmp_path / "pool", {"red": 50}, seed=2)
    options = {"recipe": "paper", "model": "wrn-10-1", "img_size": 8, "steps": 30, "method": method}
    model = package.fit(
        tmp_path / "labeled",
        pool,
        out=tmp_path / "run",
        set={"fixmatch.weight": 0.1} if method == "fixmatch" else {},
        **options,
    )
    assert model.predict_proba([noisy(seed, COLOURS["red"]) for seed in range(50)]).mean(0) == pytest.approx(
        0.5, abs=0.2
    )


def test_a_small_pool_is_used_whole_after_a_fit_on_a_large_one(labeled, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "LEAST_POOL", 40)
    monkeypatch.setattr(plan, "USUAL_SECONDS", 0)
    for size in (400, 30):
        package.fit(
            labeled, colour_folders(tmp_path / f"pool{size}", {"red": size}, size), out=tmp_path / f"{size}", **backbone
        )
    assert json.loads((tmp_path / "30" / "run.json").read_text())["summary"]["pool images used"] == 30


def test_no_file_of_a_run_says_where_the_backbone_was_kept(labeled, backbone, tmp_path):
    package.fit(labeled, out=tmp_path / "run", **backbone)
    assert not [path.name for path in (tmp_path / "run").iterdir() if b"secret" in path.read_bytes()]
    assert (
        package.fit(labeled, out=tmp_path / "run", resume=True, **backbone).predict(noisy(0, COLOURS["red"])) == "red"
    )


def test_features_that_are_mostly_constant_are_fitted():
    """A network's dead channels. The float32 eigensolver gives up on some such draws."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for seed in range(12):
            random, labels = np.random.default_rng(seed), np.arange(12) % 3
            features = (random.normal(size=(3, 512))[labels] + 0.05 * random.normal(size=(12, 512))).clip(0)
            features[:, random.random(512) < 0.7] = 0
            assert (package.TailwiseClassifier().fit(features, labels).predict(features) == labels).all()
    finally:
        torch.set_num_threads(threads)

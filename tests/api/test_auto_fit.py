"""The default fit, on arrows that a frozen backbone with random weights cannot read and a small network can learn."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from pictures import arrows, encoded, noisy, put
from tiny_backbone import tiny_backbone, tiny_small_network

import tailwise
from tailwise.core.errors import UnavailableWeights, UserError
from tailwise.data.decode import decode_image
from tailwise.data.listing import list_images
from tailwise.data.page_rows import How
from tailwise.encoders import backbones
from tailwise.encoders.pretrained import SMALL
from tailwise.learners import backbone_choice, blend_weights
from tailwise.learners.modes import auto
from tailwise.learners.modes.auto import _load
from tailwise.learners.probe import emphasis
from tailwise.predictors.base import Scores
from tailwise.predictors.cascade import CascadePredictor
from tailwise.training.trainer import Trainer

RIGHT, DOWN, LEFT = 0, 90, 180
TEST, TRUTH = arrows({RIGHT: 100, DOWN: 100, LEFT: 100}, 2)


def write_task(root):
    for number, (pixels, label) in enumerate(zip(*arrows({RIGHT: 30, DOWN: 18, LEFT: 9}, 0), strict=True)):
        put(root / "labeled" / str(label) / f"{number}.png", encoded(pixels))
    for number, pixels in enumerate(arrows({RIGHT: 100, DOWN: 200, LEFT: 400}, 1)[0]):
        put(root / "pool" / f"{number}.png", encoded(pixels))
    tiny_backbone(root / "vit")
    return root


def options(root):
    return {"model": root / "vit", "img_size": 28, "steps": 400, "set": {"train.rate": 0.06}, "device": "cpu"}


def fit(root, out, pool=True, **changes):
    return tailwise.fit(root / "labeled", root / "pool" if pool else None, out=out, **options(root) | changes)


def accuracy(model, **options):
    return np.mean(model.predict(list(TEST), **options).astype(int) == TRUTH)


def scores(predictor, images, sample=0):
    return Scores.concat(list(predictor.scores(list_images(list(images)), sample)))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def model(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "_load", tiny_small_network)
        patch.setenv("TAILWISE_CACHE", str(root / "cache"))
        return fit(root, root / "run")


def test_the_blend_beats_the_frozen_model_and_does_not_overstate_it(model, root, tmp_path):
    frozen = fit(root, tmp_path / "probe", mode="probe", steps=None, set={})
    assert accuracy(model) > max(0.85, accuracy(frozen) + 0.2)
    stated = model.report(json=True)["balanced_accuracy"]
    assert stated["low"] < accuracy(model) < stated["high"] + 0.02


def test_only_the_images_that_the_network_doubts_reach_the_backbone(model):
    predictor = tailwise.load(model.run, device="cpu").saved.predictor
    quick = scores(predictor, TEST)
    assert 0 < predictor.embedder.computed < 0.6 * len(TEST)
    whole = scores(predictor.thorough(), TEST)
    sent = quick.outlier_scores > 0
    assert sent.sum() == predictor.embedder.computed
    assert np.allclose(quick.logits[sent], whole.logits[sent], atol=1e-4)
    assert np.mean(quick.logits.argmax(1) == whole.logits.argmax(1)) > 0.98


def test_an_answer_does_not_depend_on_the_other_images_or_on_the_sample(model):
    predictor = model.saved.predictor
    together, sampled = scores(predictor, TEST), scores(predictor, TEST, sample=100)
    assert np.allclose(together.logits, sampled.logits, atol=1e-5)
    assert np.isnan(together.features).all()
    assert 70 < np.isfinite(sampled.features).all(axis=1).sum() < 130
    assert np.allclose(scores(predictor, TEST[7:8]).logits, together.logits[7], atol=1e-4)


def test_unlike_images_are_flagged_and_counted_apart(model):
    foreign = [noisy(seed, (220, 40, 220), (32, 32)) for seed in range(60)]
    predictor = replace(
        model.saved.predictor, least_margin=1e-6, fast=replace(model.saved.predictor.fast, detector=None)
    )
    assert not scores(predictor, foreign).outlier_scores.any()  # the network alone is sure of them all
    assert np.mean(scores(predictor, foreign, sample=10).outlier_scores > 1) > 0.9
    assert "(other)" in set(model.count([*TEST[::3], *foreign])["class"])


def test_counts_suggestions_and_damaged_files(model, root, tmp_path):
    counts = model.count(root / "pool")
    assert np.all((counts["low"] <= np.array([1, 2, 4]) / 7) & (np.array([1, 2, 4]) / 7 <= counts["high"]))
    assert len(set(model.suggest(root / "pool", n=12)["path"])) == 12
    files = [put(tmp_path / "a.png", encoded(TEST[0])), put(tmp_path / "b.png", encoded(TEST[1])[:60])]
    errors = Scores.concat(list(model.saved.predictor.thorough().scores(list_images(files)))).errors
    assert [bool(error) for error in errors] == [False, True]


def test_the_export_is_the_whole_blend(model, tmp_path):
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx"))
    pixels = np.stack([decode_image(encoded(image), 28) for image in TEST[::10]])
    expected = torch.tensor(scores(model.saved.predictor.thorough(), TEST[::10]).logits).softmax(1).numpy()
    assert np.abs(session.run(None, {"pixels": pixels})[0] - expected).mean() < 0.02


def test_an_interrupted_fit_resumes_to_the_same_model(root, tmp_path, small_network, monkeypatch):
    options = {"steps": 60, "set": {"engine.checkpoint_seconds": 0}}
    monkeypatch.setattr(blend_weights, "HOPELESS", 0)
    whole, advance = fit(root, tmp_path / "whole", **options), Trainer.advance

    def interrupted(trainer, skip=0):
        if "coteaching" in trainer.stage.parts and trainer.number == 20:
            raise KeyboardInterrupt
        advance(trainer, skip)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "advance", interrupted)
        fit(root, tmp_path / "cut", **options)
    assert (tmp_path / "cut" / "checkpoint.pt").exists()
    assert (
        fit(root, tmp_path / "cut", resume=True, **options).saved.predictor.checksum == whole.saved.predictor.checksum
    )


def test_a_network_that_learns_nothing_is_dropped(tmp_path, small_network):
    images = [noisy([index], [128 + 60 * (channel == index % 3) for channel in range(3)]) for index in range(60)]
    for index, image in enumerate(images):
        put(tmp_path / "labeled" / str(index % 3) / f"{index}.png", encoded(image))
    tiny_backbone(tmp_path / "vit")
    model = fit(tmp_path, tmp_path / "run", pool=False, steps=20, set={"train.rate": 0})
    assert not isinstance(model.saved.predictor, CascadePredictor)
    assert "training seconds" not in json.loads((tmp_path / "run" / "run.json").read_text())["summary"]


def test_labels_that_were_picked_choose_the_model_and_state_nothing(root, tmp_path, small_network):
    rows = [f"{path},{path.parent.name},{How.PICKED.cell}" for path in sorted(root.glob("labeled/*/*"))]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,how", *rows]))
    model = tailwise.fit(tmp_path / "labels.csv", root / "pool", out=tmp_path / "run", **options(root))
    assert accuracy(model) > 0.85
    assert model.report(json=True)["balanced_accuracy"] is None
    verdict = json.loads((tmp_path / "run" / "findings.json").read_text())["pool_verdict"]
    assert "a model picked cannot tell" in verdict and "scored" not in verdict


def test_a_pool_of_something_else_teaches_nothing(root, tmp_path, small_network, caplog):
    pool = [noisy(seed, (220, 40, 220), (32, 32)) for seed in range(60)]
    tailwise.fit(root / "labeled", pool, out=tmp_path / "run", **options(root) | {"steps": 150})
    log = (tmp_path / "run" / "metrics.jsonl").read_text()
    assert "loss_labeled" in log and "coteaching" not in log
    assert "collapsed" not in caplog.text


def test_validation_images_and_a_time_limit(root, tmp_path, small_network):
    for number, (pixels, label) in enumerate(zip(TEST[::4], TRUTH[::4], strict=True)):
        put(tmp_path / "val" / str(label) / f"{number}.png", encoded(pixels))
    model = fit(root, tmp_path / "run", val=tmp_path / "val", time_limit="1h", steps=200)
    scored = np.mean(model.predict(list(TEST[::4]), thorough=True).astype(int) == TRUTH[::4])
    assert model.saved.predictor.kind == "cascade"
    assert model.report(json=True)["balanced_accuracy"]["value"] == pytest.approx(scored, abs=0.03)


def test_a_named_method_trains_the_small_network(root, tmp_path, small_network):
    model = fit(root, tmp_path / "run", mode="auto", method="fixmatch+la", steps=200)
    assert "loss_consistency" in (tmp_path / "run" / "metrics.jsonl").read_text()
    assert accuracy(model) > 0.7


def test_without_the_networks_weights_the_frozen_model_is_saved(root, tmp_path, monkeypatch, caplog):
    def unavailable(*_):
        raise UnavailableWeights

    monkeypatch.setattr(auto, "_load", _load)
    with pytest.raises(UserError, match="mobilenetv4_conv"):
        fit(root, tmp_path / "other", set={"auto.network": root / "vit"})
    monkeypatch.setattr(auto.SmallNetwork, "load", unavailable)
    assert fit(root, tmp_path / "run").saved.predictor.kind == "backbone"
    assert "could not be downloaded" in caplog.text


@pytest.mark.parametrize(("suffices", "size"), [(True, 28), (False, 42)])
def test_the_small_backbone_is_kept_where_its_middle_suffices(root, tmp_path, monkeypatch, suffices, size):
    backbone = backbones.find_backbone(str(root / "vit"))
    monkeypatch.setattr(backbones, "find_backbone", lambda name: backbone)
    monkeypatch.setattr(backbone_choice, "LADDER", [(SMALL, 42), (SMALL, 28)])
    for module in (auto, backbone_choice):
        monkeypatch.setattr(module, "SMALLEST_USUAL", 28)
    monkeypatch.setattr(emphasis, "NEARLY", 0 if suffices else 10)
    broken = put(tmp_path / "more" / "0" / "cut.png", encoded(TEST[0])[:60]).parents[1]
    model = tailwise.fit([root / "labeled", broken], root / "pool", out=tmp_path / "run", device="cpu")
    assert model.saved.predictor.size == size

"""The plan rests on sizes, the kind of device and the budget, and never on the clock or the cache."""

import time
from dataclasses import replace

import pytest
import torch
from pictures import colour_folders
from tiny_backbone import tiny_backbone, tiny_resnet

import tailwise
from tailwise.core.errors import UserError
from tailwise.core.options import Options
from tailwise.data.dataset import gather
from tailwise.encoders import backbones
from tailwise.encoders.pretrained import BASE, SMALL
from tailwise.learners import plan
from tailwise.learners.backbone_choice import ProbeConfig, choose_embedding
from tailwise.learners.plan import BackboneOption, Workload, plan_embedding

WORK = Workload(labeled=1000, pool=100_000, classes=10, file_bytes=0, device_flops=1.0, cores=10**9)
# At one operation a second, an option's cost is its seconds for an image.
STRONG, WEAK = BackboneOption("strong", 224, 0.1), BackboneOption("weak", 168, 0.03)
TINY = BackboneOption("tiny", 112, 0.007)


@pytest.mark.parametrize(
    ("changes", "seconds", "expected"),
    [
        ({}, None, (WEAK, 6333)),
        ({}, 450.05, (STRONG, 3500)),
        ({}, 399, (WEAK, 12_000)),  # and no more than is worth learning from
        ({"pool": 1100}, None, (STRONG, 1100)),
        ({"pool": 0}, None, (STRONG, 0)),
        ({"classes": 50, "device_flops": 1.0001}, None, (STRONG, 3800)),  # many classes get more time
        ({"file_bytes": 10**7, "cores": 1}, None, (WEAK, 691)),  # decoding counts
        ({}, 31, (WEAK, 500)),  # the pool gives way before the pixels do
        ({}, 29, (TINY, 3142)),
        ({}, 0, (TINY, 500)),
    ],
)
def test_the_strongest_option_that_fits_is_chosen_and_the_pool_fills_the_rest(changes, seconds, expected):
    assert plan_embedding(replace(WORK, **changes), [STRONG, WEAK, TINY], seconds) == expected


def test_a_given_pool_size_is_kept_and_the_backbone_gives_way():
    assert plan_embedding(WORK, [STRONG, WEAK], None, pool_images=100) == (STRONG, 100)
    assert plan_embedding(WORK, [STRONG, WEAK], 450, pool_images=50_000) == (WEAK, 50_000)


@pytest.mark.parametrize(
    ("allowed", "options", "online", "expected"),
    [
        (10, {}, True, (BASE, 224)),
        (4, {}, True, (BASE, 168)),
        (2.5, {}, True, (SMALL, 224)),
        (0.1, {}, True, (SMALL, 168)),
        (0.1, {"time_limit": 1}, True, (SMALL, 112)),
        (10, {}, False, (SMALL, 224)),
        (10, {"mode": "tune"}, True, (SMALL, 224)),
    ],
)
def test_the_default_backbones(tmp_path, monkeypatch, allowed, options, online, expected):
    """`allowed` is the time for an image, as a multiple of the small backbone's at 168 pixels."""
    backbone = backbones.find_backbone(str(tiny_backbone(tmp_path / "vit")))

    def find(name):
        if name == BASE and not online:
            raise UserError("offline")
        return backbone

    monkeypatch.setattr(backbones, "find_backbone", find)
    dataset = gather(colour_folders(tmp_path / "labeled", {"red": 1, "blue": 1}), None, None)
    work = replace(WORK, labeled=1, pool=0, device_flops=plan.transformer_flops(384, 168))
    options = Options(**{"mode": "probe"} | options)
    chosen = choose_embedding(dataset, options, ProbeConfig(), torch.device("cpu"), work, allowed, None)
    assert (chosen.option.name, chosen.embedder.encoder.size) == expected


@pytest.mark.parametrize(
    ("make_backbone", "options"),
    [
        (tiny_backbone, {"img_size": 28}),
        (tiny_resnet, {"img_size": 32}),
        (tiny_backbone, {"img_size": 28, "mode": "tune", "steps": 4}),
    ],
)
def test_the_model_is_the_same_whatever_the_cache_and_the_clock(tmp_path, monkeypatch, make_backbone, options):
    labeled = colour_folders(tmp_path / "labeled", {"blue": 3, "green": 7, "red": 16})
    pool = colour_folders(tmp_path / "pool", {"blue": 30, "green": 10, "red": 5}, seed=1)
    options = options | {"model": make_backbone(tmp_path / "model"), "device": "cpu"}
    monkeypatch.setattr("tailwise.encoders.engine.compute_dtype", lambda device: torch.float32)

    def fit(name, cache):
        monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / cache))
        return (tailwise.fit(labeled, pool, out=tmp_path / name, **options).run / "model.safetensors").read_bytes()

    cold = fit("cold", "cache")
    assert fit("warm", "cache") == cold

    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "singles"))
    model = tailwise.load(tmp_path / "cold", "cpu")
    for image in [*labeled.glob("*/*"), *pool.glob("*/*")]:
        model.predict(image)
    assert fit("after single predictions", "singles") == cold

    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda clock=getattr(time, name): 100 * clock())  # noqa: B008
    assert fit("on a slow machine", "another cache") == cold

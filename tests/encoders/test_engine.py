from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file
from tiny_backbone import ARGUMENTS, NAME, tiny_backbone, tiny_resnet

from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.engine import InferenceEngine
from tailwise.encoders.int8 import Int8Linear, Linear, int8_available
from tailwise.encoders.int8_transformer import Int8Transformer

needs_int8 = pytest.mark.skipif(not int8_available(), reason="8-bit matrices need an x86 CPU")
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 28, 28, 3), np.uint8)


@pytest.fixture
def encoder(tmp_path):
    return load_pretrained(str(tiny_backbone(tmp_path)), 28).requires_grad_(False)


def normalised(encoder):
    return ((torch.tensor(PIXELS) / 255 - torch.tensor(encoder.mean)) / torch.tensor(encoder.std)).permute(0, 3, 1, 2)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_in_floating_point_the_rotated_transformer_is_the_plain_one(encoder):
    images = normalised(encoder)
    torch.testing.assert_close(Int8Transformer(encoder, Linear)(images), encoder(images), atol=1e-4, rtol=1e-4)


@needs_int8
def test_int8_is_close_and_no_image_affects_another(encoder):
    engine = InferenceEngine(encoder, torch.device("cpu"))
    features = engine(PIXELS)
    assert engine.name == "int8"
    assert 1e-4 < relative_error(features, encoder(normalised(encoder))) < 0.03
    assert relative_error(engine(PIXELS[2:3]), features[2:3]) < 1e-3


@needs_int8
def test_lanes_keep_the_order_and_the_thread_count(encoder):
    engine, threads = InferenceEngine(encoder, torch.device("cpu")), torch.get_num_threads()
    engine.lanes = 1
    expected = engine(PIXELS)
    engine.lanes = 4
    assert relative_error(engine(PIXELS), expected) < 1e-3
    assert torch.get_num_threads() == threads


@needs_int8
def test_the_largest_inputs_and_weights_do_not_overflow():
    layer = Int8Linear(torch.ones(16, 64), torch.zeros(16))
    for after_gelu in (False, True):
        found = layer.add_to(torch.zeros(4, 16), torch.full((4, 64), 3.0), after_gelu)
        torch.testing.assert_close(found, torch.full((4, 16), 192.0), rtol=0.01, atol=0)


@needs_int8
@pytest.mark.parametrize(
    ("variant", "plain"),
    [
        ({}, True),
        ({"init_values": None}, True),
        ({"pre_norm": True}, True),
        ({"reg_tokens": 4, "no_embed_class": True}, True),
        ({"qk_norm": True}, False),
        ({"act_layer": "relu"}, False),
        ({"global_pool": "avg", "fc_norm": False}, False),
    ],
)
def test_plain_transformers_leave_timm_and_its_variants_stay(tmp_path, variant, plain):
    encoder = load_pretrained(str(tiny_backbone(tmp_path, **variant)), 28)
    reference = timm.create_model(NAME, img_size=28, **ARGUMENTS | variant).eval()
    reference.load_state_dict(load_file(tmp_path / "model.safetensors"))
    tokens = reference.forward_features(normalised(encoder)).detach()
    engine = InferenceEngine(encoder, torch.device("cpu"))
    assert (engine.name == "int8") == ("transformer" in encoder.spec) == plain
    assert relative_error(engine(PIXELS), encoder(normalised(encoder)).detach()) < 0.03
    engine = InferenceEngine(encoder.with_middle(False), torch.device("cpu"))
    assert relative_error(engine(PIXELS)[:, -32:], tokens[:, reference.num_prefix_tokens :].mean(1)) < 0.03


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_without_int8_the_engine_is_the_encoder(encoder, device, dtype, monkeypatch):
    monkeypatch.setattr("tailwise.encoders.engine.compute_dtype", lambda device: dtype)
    expected, encoder.spec["int8"] = encoder(normalised(encoder)), False
    engine = InferenceEngine(encoder, torch.device(device))
    assert (
        relative_error(engine(PIXELS), expected)
        < {"float32": 1e-5 if device == "cpu" else 3e-3, "bfloat16": 0.03}[engine.name]
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_a_few_images_are_rounded_as_in_a_full_batch(tmp_path, monkeypatch, request, threads):
    monkeypatch.setattr("tailwise.encoders.engine.compute_dtype", lambda device: torch.float32)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    engine = InferenceEngine(load_pretrained(str(tiny_resnet(tmp_path)), 28), torch.device("cpu"))
    full = engine(np.tile(PIXELS, (4, 1, 1, 1)))
    assert torch.equal(engine(PIXELS[:1]), full[:1]) and torch.equal(engine(PIXELS), full[:6])


@needs_int8
@pytest.mark.parametrize("operator", ["qlinear_prepack", "qlinear_pointwise"])
def test_without_the_private_operators_floating_point_is_used(encoder, monkeypatch, caplog, operator):
    others = {name: getattr(torch.ops.onednn, name) for name in {"qlinear_prepack", "qlinear_pointwise"} - {operator}}
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace(**others))
    monkeypatch.setattr("tailwise.encoders.engine.int8_available", int8_available.__wrapped__)
    engine = InferenceEngine(encoder, torch.device("cpu"))
    assert engine.name != "int8" and "slower floating point" in caplog.text
    assert relative_error(engine(PIXELS), encoder(normalised(encoder))) < 0.03

import numpy as np
import pytest
import torch
from tiny_backbone import tiny_backbone

from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.engine import Engine
from tailwise.encoders.fast_vit import FastViT
from tailwise.encoders.int8 import Int8Linear, Linear, int8_available
from tailwise.encoders.pretrained import Pretrained

needs_int8 = pytest.mark.skipif(not int8_available(), reason="8-bit matrices need an x86 CPU")
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 28, 28, 3), np.uint8)


@pytest.fixture
def encoder(tmp_path):
    return load_pretrained(str(tiny_backbone(tmp_path)), 28).requires_grad_(False)


def normalised(encoder):
    return ((torch.tensor(PIXELS) / 255 - torch.tensor(encoder.mean)) / torch.tensor(encoder.std)).permute(0, 3, 1, 2)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_in_floating_point_the_rewritten_transformer_is_timms(encoder):
    images = normalised(encoder)
    torch.testing.assert_close(FastViT(encoder, Linear)(images), encoder(images), atol=1e-4, rtol=1e-4)


@needs_int8
def test_int8_is_close_and_no_image_affects_another(encoder):
    engine = Engine(encoder, torch.device("cpu"))
    features = engine(PIXELS)
    assert engine.name == "int8"
    assert 1e-4 < relative_error(features, encoder(normalised(encoder))) < 0.03
    assert relative_error(engine(PIXELS[2:3]), features[2:3]) < 1e-3


@needs_int8
def test_lanes_keep_the_order_and_the_thread_count(encoder):
    engine, threads = Engine(encoder, torch.device("cpu")), torch.get_num_threads()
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


@pytest.mark.parametrize("variant", [{"qk_norm": True}, {"act_layer": "relu"}, {"global_pool": "avg"}])
def test_variants_of_the_transformer_are_left_to_timm(encoder, variant):
    assert FastViT.supports(encoder)
    assert not FastViT.supports(Pretrained(encoder.spec | {"arguments": encoder.spec["arguments"] | variant}))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_without_int8_the_engine_is_the_encoder(encoder, device):
    expected, encoder.spec["int8"] = encoder(normalised(encoder)), False
    engine = Engine(encoder, torch.device(device))
    assert relative_error(engine(PIXELS), expected) < {"float32": 1e-5, "bfloat16": 0.03}[engine.name]

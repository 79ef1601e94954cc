import json
import pickle

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from tiny_backbone import ARGUMENTS, NAME, tiny_backbone

from tailwise.core.errors import UserError
from tailwise.encoders import backbones
from tailwise.encoders.backbones import find_backbone, load_pretrained
from tailwise.encoders.pretrained import Pretrained

CNN = "test_resnet"


def test_a_transformer_gives_its_class_token_and_two_means_of_its_middle_block(tmp_path):
    folder = tiny_backbone(tmp_path, depth=3)
    images, encoder = torch.randn(3, 3, 28, 28), load_pretrained(str(folder), 28)
    reference = timm.create_model(NAME, img_size=28, **ARGUMENTS | {"depth": 3}).eval()
    reference.load_state_dict(load_file(folder / "model.safetensors"))
    tokens, (second,) = reference.forward_intermediates(images, indices=[1], output_fmt="NLC")
    mean = torch.layer_norm(second, (32,)).mean(1)  # four patches are equally near the centre
    assert (encoder.width, encoder.mean) == (96, (0.485, 0.456, 0.406))
    torch.testing.assert_close(encoder(images), torch.cat([tokens[:, 0], mean, mean], 1))
    torch.testing.assert_close(encoder.with_middle(False)(images), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


def test_the_centre_is_a_gaussian_over_the_patches(tmp_path):
    encoder, tokens = load_pretrained(str(tiny_backbone(tmp_path)), 42), torch.randn(1, 10, 32)
    edge = 0.02111  # exp(-(1/3)^2 / (2 * 0.12^2))
    weights = torch.outer(*[torch.tensor([edge, 1, edge]) / (1 + 2 * edge)] * 2).flatten()
    expected = weights @ torch.layer_norm(tokens[0, 1:], (32,))
    torch.testing.assert_close(encoder.pool(tokens, tokens)[0, -32:], expected, atol=1e-3, rtol=0)


def test_the_spec_rebuilds_the_encoder_and_the_fingerprint_follows_weights_and_size(tmp_path):
    encoder = load_pretrained(str(tiny_backbone(tmp_path)), 42)
    rebuilt = Pretrained(json.loads(json.dumps(encoder.spec)))
    assert rebuilt.fingerprint() != encoder.fingerprint()
    rebuilt.load_state_dict(encoder.state_dict())
    assert rebuilt.fingerprint() == encoder.fingerprint() != load_pretrained(str(tmp_path), 28).fingerprint()
    images = torch.randn(2, 3, 42, 42)
    assert torch.equal(rebuilt(images), encoder(images))


@pytest.mark.parametrize(
    "change", [{"architecture": "hf-hub:someone/model"}, {"arguments": {"checkpoint_path": "weights.pth"}}]
)
def test_a_spec_cannot_ask_for_other_files(tmp_path, change):
    with pytest.raises(UserError, match="not one that timm"):
        Pretrained(load_pretrained(str(tiny_backbone(tmp_path, qk_norm=True)), 28).spec | change)


@pytest.mark.parametrize("classes", [0, 7])
def test_a_convolutional_file_loads_by_its_name_whatever_its_head(tmp_path, classes):
    reference = timm.create_model(CNN, num_classes=classes).eval()
    torch.save(reference.state_dict(), tmp_path / f"{CNN}.pth")
    save_file(reference.state_dict(), tmp_path / "mine.safetensors")
    images = torch.randn(2, 3, 32, 32)
    expected = reference.forward_head(reference.forward_features(images), pre_logits=True)
    for model in (f"{tmp_path}/{CNN}.pth", f"{CNN}={tmp_path}/mine.safetensors"):
        torch.testing.assert_close(load_pretrained(model, 32)(images), expected)
    with pytest.raises(UserError, match="Cannot tell which architecture"):
        find_backbone(str(tmp_path / "mine.safetensors"))


def test_weights_that_lack_a_layer_are_refused(tmp_path):
    weights = timm.create_model(CNN).state_dict()
    del weights["conv1.0.weight"]
    save_file(weights, tmp_path / f"{CNN}.safetensors")
    with pytest.raises(UserError, match=r"Cannot use these weights.*conv1"):
        load_pretrained(str(tmp_path / f"{CNN}.safetensors"), 32)


@pytest.mark.parametrize(
    ("name", "content"), [("a.safetensors", b"text"), ("a.pth", b""), ("a.pth", pickle.dumps(range(3), 2))]
)
def test_a_file_that_is_not_plain_weights_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match="damaged, or is not"):
        find_backbone(str(tmp_path / name))


def test_mistakes_in_name_and_size_are_explained(tmp_path):
    with pytest.raises(UserError, match="Did you mean resnet50"):
        find_backbone("resnet5O")
    with pytest.raises(UserError, match=r"resnet50\.a1_in1k"):
        find_backbone("resnet50.nonsense")
    with pytest.raises(UserError, match="multiple of 14"):
        load_pretrained(str(tiny_backbone(tmp_path)), 32)


def test_with_no_network_the_message_says_what_to_do(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(backbones, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(backbones, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"could not be downloaded.*model\.safetensors.*--model FILE.*--mode scratch"):
        find_backbone(NAME)


def test_a_file_is_normalised_as_its_tag_says_and_never_by_a_guess(tmp_path):
    save_file({"weight": torch.zeros(1)}, path := tmp_path / "weights.safetensors")
    assert find_backbone(f"vit_base_patch16_224.dino={path}").config["mean"] == (0.485, 0.456, 0.406)
    with pytest.raises(UserError, match=r"differ in how they normalise.*vit_base_patch16_224\.TAG="):
        find_backbone(f"vit_base_patch16_224={path}")


def test_a_file_named_after_its_architecture_is_found_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file(weights := timm.create_model(CNN).state_dict(), f"{CNN}.safetensors")
    assert find_backbone(f"{CNN}.safetensors").weights.keys() == weights.keys()

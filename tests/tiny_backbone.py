"""Tiny networks with random weights, for tests that need a pretrained model and no network."""

import json

import timm
import torch
from safetensors.torch import save_file
from torch import nn

from tailwise.encoders.convnet import ConvBlock, ConvNet
from tailwise.learners.small_network import FROZEN_BLOCKS, SmallNetwork

NAME = "vit_small_patch14_dinov2.lvd142m"
ARGUMENTS = {"depth": 2, "embed_dim": 32, "num_heads": 2, "init_values": 0.5}


def tiny_backbone(folder, seed=0, **variant):
    """A two-block vision transformer, saved as timm does for the hub. Pass the folder, with an `img_size` of 28."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = timm.create_model(NAME, img_size=28, **ARGUMENTS | variant)
        for parameter in model.parameters():  # timm starts biases at 0 and gains at 1, which would hide mistakes
            parameter.data += 0.1 * torch.randn_like(parameter)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": NAME, "model_args": ARGUMENTS | variant}))
    return folder


def tiny_resnet(folder):
    """Returns the weights file."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = timm.create_model("test_resnet", zero_init_last=False)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "test_resnet.safetensors")
    return folder / "test_resnet.safetensors"


def tiny_small_network(name, size, side, augment, device):
    """In place of the default fit's pretrained MobileNet."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        blocks = [ConvBlock([nn.Conv2d(3, 3, 1)], residual=True) for _ in range(FROZEN_BLOCKS)]
        for inputs, outputs in ((3, 12), (12, 24), (24, 24)):
            layers = [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            blocks.append(ConvBlock(layers, residual=False))
    spec = {"architecture": "tiny", "size": size, "mean": [0.5] * 3, "std": [0.25] * 3}
    return SmallNetwork(ConvNet(blocks, 20), spec, augment, device)

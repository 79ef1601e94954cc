"""The small pretrained network of the default fit: loading it, feeding it and training it."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from tailwise.augment.camera import CameraAugmenter
from tailwise.augment.views import AugmentConfig
from tailwise.core.errors import UserError
from tailwise.core.options import model_title
from tailwise.encoders.convnet import FAMILY, ConvNet
from tailwise.encoders.engine import InferenceEngine
from tailwise.encoders.image import ImageEncoder
from tailwise.encoders.pretrained import Pretrained
from tailwise.learners.coteaching import BALANCE, LabelSmoothing
from tailwise.learners.probe.heads import Head
from tailwise.learners.student import Oversampling, StudentConfig
from tailwise.learners.training import Training
from tailwise.methods.composite import Parts, configure
from tailwise.sources.pixels import PixelSource
from tailwise.stats.splits import Labels
from tailwise.training.loop import train
from tailwise.training.recipe import Recipe
from tailwise.training.trainer import Trainer

NETWORK = "mobilenetv4_conv_small.e2400_r224_in1k"
FROZEN_BLOCKS = 3  # their large feature maps would cost a third of each step, and their edge detectors suit any picture
# Many small steps learn more than a few large ones in the same time, and Muon more than AdamW.
NETWORK_RECIPE = Recipe(
    steps=560,
    labeled_batch=16,
    pool_batch=24,
    strong_views=1,
    labeled_view="strong",
    weak_gradients=False,
    labeled_in_pool=False,
    optimizer="muon",
    rate=0.02,
    head_rate=0.28,
    bias_rate=0.035,
    weight_decay=0.05,
    schedule="linear",
    warmup=0.04,
    average_decay=0.96,
    average_warmup=True,
    average_buffers=True,
    norm_momentum=0.1,
)


def labels_only_parts() -> Parts:
    return configure("la") | {Oversampling: StudentConfig(BALANCE, torch.zeros(0)), LabelSmoothing: None}


@dataclass(frozen=True)
class SmallNetwork:
    """It takes the backbone's pixels and shrinks them itself, so that a file is decoded once for both."""

    body: ConvNet
    spec: dict[str, Any]
    augment: AugmentConfig
    device: torch.device

    @classmethod
    def load(cls, name: str, size: int, side: int, augment: AugmentConfig, device: torch.device) -> "SmallNetwork":
        from tailwise.encoders.backbones import find_backbone  # imports timm

        backbone = find_backbone(name)
        if not backbone.architecture.startswith(FAMILY):
            raise UserError(f"auto.network must be one of timm's {FAMILY} networks, not {model_title(name)}.")
        encoder = backbone.load(side)
        return cls(ConvNet.from_timm(encoder.model, side), encoder.spec | {"size": size}, augment, device)

    def fit(
        self, training: Training, pixels: np.ndarray, labels: Labels, start: Trainer | None, **loop: Any
    ) -> tuple[Trainer, list[dict[str, Any]]]:
        """From the pretrained weights, or from where `start` ended. `loop` goes to `train`."""
        if start:
            body, head = self._body_of(start.state.average.encoder), start.final_head()
        else:
            weight = np.zeros((labels.num_classes, self.body.width), np.float32)
            body, head = self.body, Head(weight, np.zeros(labels.num_classes, np.float32)).layer()
        setup = training.setup(
            PixelSource(pixels, self.device, self.augment, CameraAugmenter),
            labels,
            lambda: ImageEncoder(body.trainable(FROZEN_BLOCKS), self.spec["mean"], self.spec["std"]),
            start_head=head,
        )
        return train(setup, **loop)

    def finished(self, encoder: nn.Module) -> Pretrained:
        """A trained encoder, as it is saved."""
        body = self._body_of(encoder).folded()
        return Pretrained(self.spec | {"convnet": body.layout()}, body)

    def encode(self, encoder: nn.Module, pixels: np.ndarray) -> np.ndarray:
        engine = InferenceEngine(self.finished(encoder), self.device)
        batches = [
            engine(pixels[start : start + engine.batch_size]) for start in range(0, len(pixels), engine.batch_size)
        ]
        return torch.cat([torch.zeros(0, self.body.width), *batches]).numpy()

    @staticmethod
    def _body_of(encoder: nn.Module) -> ConvNet:
        return cast(ConvNet, encoder.body)

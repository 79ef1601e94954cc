"""A trainable layer over cached features."""

import torch
from torch import Tensor, nn

LENGTH = 10.0  # of a typical feature vector after scaling


class Neck(nn.Module):
    """Centres and scales, then mixes linearly, starting from the identity.

    The mixing gives losses on features, such as DASO's, something to train. Being affine, it folds into the saved head.
    """

    def __init__(self, features: Tensor, *, trainable: bool = True) -> None:
        super().__init__()
        features = features.float()
        self.width = features.shape[1]
        self.centre = nn.Buffer(features.mean(0))
        self.scale = nn.Buffer(LENGTH / (features - self.centre).norm(dim=1).mean().clamp_min(1e-12))
        self.mix = nn.Parameter(torch.zeros(self.width, self.width)) if trainable else None

    def forward(self, features: Tensor) -> Tensor:
        features = (features - self.centre) * self.scale
        return features if self.mix is None else features + features @ self.mix

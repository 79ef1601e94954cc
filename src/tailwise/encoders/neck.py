"""What stands between cached features and the heads."""

from torch import Tensor, nn

LENGTH = 10.0  # of a typical feature vector after scaling


class Neck(nn.Module):
    """Centres and scales. Being affine, it folds into the saved head."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        features = features.float()
        self.width = features.shape[1]
        self.centre = nn.Buffer(features.mean(0))
        self.scale = nn.Buffer(LENGTH / (features - self.centre).norm(dim=1).mean().clamp_min(1e-12))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) * self.scale

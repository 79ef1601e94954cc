"""What a saved model computes: uint8 pixels to logits for equally likely classes."""

from torch import Tensor, nn

from tailwise.encoders.image import ImageEncoder, mirror_mean


class Network(nn.Module):
    def __init__(self, encoder: ImageEncoder, head: nn.Linear, mirrors: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.mirrors = mirrors

    def features(self, pixels: Tensor) -> Tensor:
        return mirror_mean(self.encoder, pixels) if self.mirrors else self.encoder(pixels)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))

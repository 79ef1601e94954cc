"""What a saved model computes: uint8 pixels to logits for equally likely classes."""

from torch import Tensor, nn

from tailwise.encoders.image import ImageEncoder


class Network(nn.Module):
    def __init__(self, encoder: ImageEncoder, head: nn.Linear) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def features(self, pixels: Tensor) -> Tensor:
        return self.encoder(pixels)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.encoder(pixels))

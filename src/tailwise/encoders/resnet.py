"""ResNet-50 for small images: a 3×3 stem and no max-pool."""

from torch import Tensor, nn


class SmallResNet50(nn.Module):
    width = 2048

    def __init__(self) -> None:
        import timm  # slow to import, and most runs from scratch do without it

        super().__init__()
        self.body = timm.create_model("resnet50", num_classes=0, zero_init_last=False)
        stem = nn.Conv2d(3, 64, 3, 1, 1, bias=False)
        nn.init.kaiming_normal_(stem.weight, mode="fan_out")
        self.body.conv1, self.body.maxpool = stem, nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x)

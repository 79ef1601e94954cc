"""The caller's own `nn.Module` as the encoder. It trains as it is, and is saved as a trace."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from tailwise.core.errors import UserError
from tailwise.encoders.image import ImageEncoder
from tailwise.encoders.pretrained import Pretrained
from tailwise.encoders.tracing import trace

# What a module is taken to expect, unless it has a `pretrained_cfg` as timm's do. It is ImageNet's convention.
USUAL_INPUT: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "input_size": (3, 224, 224)}


class OwnNetwork:
    """A checked copy of the module, for images of one size. To the pretrained modes it stands in for a `Backbone`."""

    def __init__(self, module: Any, size: int | None) -> None:
        if not isinstance(module, nn.Module):
            advice = "Call it, and pass the result." if callable(module) else ""
            raise UserError(f"`model` is a name, a file or an nn.Module, not a {type(module).__name__}. {advice}")
        expects = USUAL_INPUT | dict(getattr(module, "pretrained_cfg", {}))
        self.architecture = type(module).__name__
        self.mean, self.std = ([float(value) for value in expects[name]] for name in ("mean", "std"))
        self.size: int = size or expects["input_size"][-1]
        with torch.random.fork_rng(devices=[]):  # a lazy layer draws its weights now
            self.body = _Features(module, self.size)
            self.trace = trace(self.body, self.size)

    def __str__(self) -> str:
        return self.architecture

    def fingerprint(self) -> str:
        return f"{self.trace.fingerprint()}, on pixels normalised by {self.mean} and {self.std}"

    def load(self, size: int) -> Pretrained:
        spec = {"architecture": self.architecture, "size": size, "mean": self.mean, "std": self.std}
        return Pretrained(spec | {"graph": self.trace.graph}, self.trace.network(self.body))

    def encoder(self) -> ImageEncoder:
        """A copy to train, which starts from the module's weights."""
        return _ContiguousEncoder(copy.deepcopy(self.body), self.mean, self.std)

    def finished(self, trained: ImageEncoder) -> tuple[ImageEncoder, dict[str, Any]]:
        """What is saved of a trained `encoder`, and its architecture."""
        body = self.trace.network(trained.body)
        return ImageEncoder(body, self.mean, self.std), {"graph": self.trace.graph}


class _Features(nn.Module):
    @torch.no_grad()
    def __init__(self, module: nn.Module, size: int) -> None:
        super().__init__()
        name = type(module).__name__
        try:
            self.module = copy.deepcopy(module).cpu().float()
            if reset_classifier := getattr(self.module, "reset_classifier", None):  # timm's
                reset_classifier(0)
            features = self.eval().module(torch.zeros(2, 3, size, size))
        except Exception as error:  # from the caller's code
            raise UserError(
                f"A copy of {name} failed on images of shape [2, 3, {size}, {size}], whose side `img_size` sets. "
                f"{type(error).__name__}: {error}"
            ) from error
        shape = list(features.shape) if isinstance(features, Tensor) else []
        if len(shape) < 2 or shape[0] != 2 or any(side != 1 for side in shape[2:]):
            raise UserError(
                f"{name} must return one tensor of shape [images, features], but for 2 images it returned "
                f"{shape or type(features).__name__}. Wrap it in a module that picks and pools the features."
            )
        self.width = shape[1]

    def forward(self, images: Tensor) -> Tensor:
        return self.module(images.contiguous()).reshape(-1, self.width)


class _ContiguousEncoder(ImageEncoder):
    """It stays out of the channels-last format, in which the common `x.view(len(x), -1)` fails."""

    def to(self, *arguments: Any, memory_format: Any = None, **keywords: Any) -> Self:
        return super().to(*arguments, **keywords)

"""A pretrained backbone as an encoder, and the description from which a saved model rebuilds it offline."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.encoders.convnet import ConvNet
from tailwise.encoders.transformer import Shape, Transformer

SMALL, BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"  # the default backbones
MIDDLE = 2 / 3  # of a transformer's blocks. Its tokens still show shape and texture there, which later ones give up
CENTRE_SPREAD = 0.12  # of the frame's side: a crop has its subject in the middle, and a mean drowns it in background


class Pretrained(nn.Module):
    """Normalised NCHW images -> [N, width]. Built from `spec` alone it needs no network, and awaits its weights.

    A vision transformer gives its class token, then its mean patch token. If the spec names a `middle` block, two means
    of that block's patch tokens take the second's place: of the whole frame, and of its centre. Any other model gives
    what timm pools.
    """

    def __init__(self, spec: Mapping[str, Any], model: nn.Module | None = None) -> None:
        super().__init__()
        self.spec = dict(spec)
        self.size: int = spec["size"]
        self.mean: tuple[float, ...] = tuple(spec["mean"])
        self.std: tuple[float, ...] = tuple(spec["std"])
        self.model: Any = _rebuild(spec) if model is None else model
        self.middle: int = spec.get("middle", 0)
        self.eval()
        if isinstance(self.model, Transformer):
            self.two_tokens, self.width = True, (3 if self.middle else 2) * self.model.shape.width
            return
        if isinstance(self.model, ConvNet):
            self.two_tokens, self.width = False, self.model.width
            return
        self.two_tokens = "graph" not in spec and _has_class_token(self.model)  # a traced network is not timm's
        with torch.no_grad():
            self.width = self(torch.zeros(1, 3, self.size, self.size)).shape[1]

    def forward(self, images: Tensor) -> Tensor:
        if not isinstance(self.model, Transformer):
            return self._ends(self.model.forward_features(images)) if self.two_tokens else self.model(images)
        middle = self.model.blocks[: self.middle](self.model.embed(images))
        return self.pool(middle, self.model.blocks[self.middle :](middle))

    def pool(self, middle: Tensor, last: Tensor) -> Tensor:
        """The features, from our transformer's tokens after its middle block and after its last."""
        if not self.middle:
            return self._ends(self.model.norm(last))
        patches = F.layer_norm(middle[:, self.model.num_prefix_tokens :], (self.model.shape.width,))
        weights = _centre_weights(self.size // self.model.shape.patch, patches.device)
        frame, centre = patches.mean(1), (weights[:, None] * patches).sum(1)
        return torch.cat([self.model.norm(last[:, 0]), frame, centre], dim=1)

    def with_middle(self, wanted: bool) -> "Pretrained":
        """The same weights, with or without the middle block's features. Only our own transformer has them."""
        if not isinstance(self.model, Transformer):
            return self
        spec = {name: value for name, value in self.spec.items() if name != "middle"}
        return Pretrained(spec | ({"middle": round(MIDDLE * self.model.shape.depth)} if wanted else {}), self.model)

    def _ends(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens[:, 0], tokens[:, self.model.num_prefix_tokens :].mean(1)], dim=1)

    def fingerprint(self) -> str:
        """A hash of all that decides the features: architecture, preprocessing and every weight."""
        digest = hashlib.sha256(json.dumps(self.spec, sort_keys=True).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


def _has_class_token(model: nn.Module) -> bool:
    from timm.models import VisionTransformer

    return isinstance(model, VisionTransformer) and model.global_pool == "token"


def _centre_weights(side: int, device: torch.device) -> Tensor:
    """A Gaussian over a square of patches, row by row."""
    offsets = (torch.arange(side, device=device) + 0.5) / side - 0.5
    return (-(offsets[:, None] ** 2 + offsets**2) / (2 * CENTRE_SPREAD**2)).flatten().softmax(0)


@torch.no_grad()
def without_timm(encoder: Pretrained) -> Pretrained:
    """The same encoder on our own transformer, if that gives its output. timm's many variants stay as they are."""
    theirs = encoder.model
    if not encoder.two_tokens:
        return encoder
    try:
        block, weights = theirs.blocks[0], theirs.state_dict()
        shape = Shape(
            width=theirs.embed_dim,
            depth=len(theirs.blocks),
            heads=block.attn.num_heads,
            hidden=block.mlp.fc1.out_features,
            patch=theirs.patch_embed.patch_size[0],
            positions=theirs.pos_embed.shape[1],
            registers=theirs.num_reg_tokens,
            eps=block.norm1.eps,
            layer_scale="blocks.0.ls1.gamma" in weights,
            pre_norm="norm_pre.weight" in weights,
        )
        ours = Pretrained(encoder.spec | {"transformer": shape._asdict()})
        ours.model.load_state_dict(weights)
        image = torch.randn(1, 3, encoder.size, encoder.size, generator=torch.Generator().manual_seed(0))
        expected = encoder(image)
        same = (ours(image) - expected).norm() < 1e-4 * expected.norm()
    except (AttributeError, TypeError, RuntimeError):
        same = False
    if not same:
        log.info("%s is no plain vision transformer, so it runs without 8-bit integers.", encoder.spec["architecture"])
    return ours.with_middle(True) if same else encoder


def _rebuild(spec: Mapping[str, Any]) -> nn.Module:
    if "transformer" in spec:
        return Transformer(Shape(**spec["transformer"]))
    if "convnet" in spec:
        return ConvNet.from_layout(spec["convnet"])
    import timm

    # A spec comes from a file that anyone may have written: it names a built-in model and cannot ask for a download.
    name, arguments = spec["architecture"], spec["arguments"]
    loaders = [key for key in arguments if key.startswith(("pretrained", "checkpoint", "cache"))]
    if ":" in name or not timm.is_model(name) or loaders:
        raise UserError(f"The saved model's backbone, {name!r}, is not one that timm {timm.__version__} can rebuild.")
    model: Any = timm.create_model(name, pretrained=False, **arguments)
    model.reset_classifier(0)
    return model

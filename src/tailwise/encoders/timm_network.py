"""Any of timm's architectures, with random weights."""

import difflib
from typing import Any

import timm
import torch
from torch import Tensor, nn

from tailwise.core.errors import UserError


class TimmNetwork(nn.Module):
    def __init__(self, name: str, size: int | None = None) -> None:
        """With no `size`, it is built for the one that timm gives it."""
        super().__init__()
        if not timm.is_model(name) or ":" in name:  # the name may be a saved model's, and must not ask for a download
            raise _unknown(name)
        if "." in name:
            raise UserError(f"{name} names weights. From scratch, give the architecture: {name.partition('.')[0]}.")
        config = timm.get_pretrained_cfg(name)
        usual = config.input_size[-1] if config else 224
        size = size or usual
        sized: dict[str, Any] = {"img_size": size} if config and config.fixed_input_size else {}
        try:
            with torch.device("cpu"):  # also where the caller only checks the name, on the meta device
                model: Any = timm.create_model(name, **sized)
                model.reset_classifier(0)
                with torch.no_grad():
                    self.width: int = model.eval()(torch.zeros(2, 3, size, size)).shape[1]
        except (RuntimeError, AssertionError, ValueError, ZeroDivisionError) as error:
            reason = " ".join(str(error).split())[:200]
            raise UserError(f"{name} does not run at {size} pixels ({reason}). Try --img-size {usual}.") from error
        require_whole_patches(model, name, size)
        self.model = model.train()

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)


def require_whole_patches(model: nn.Module, name: str, size: int) -> None:
    """Or the edge of the frame would be dropped."""
    patch = getattr(getattr(model, "patch_embed", None), "patch_size", 1)
    patch = patch if isinstance(patch, int) else patch[0]
    if size % patch:
        raise UserError(f"--img-size must be a multiple of {patch} for {name}, not {size}.")


def _unknown(name: str) -> UserError:
    close = difflib.get_close_matches(name, timm.list_models())
    return UserError(
        f"Unknown network {name!r}. From scratch there are quick-DEPTH-WIDTH with a depth of 6, 9 or 12, as in "
        "quick-6-64; wrn-DEPTH-WIDTH, as in wrn-28-2; and timm's architectures, as in "
        f"{' or '.join(close) or 'resnet18'}."
    )

"""Finding a backbone's weights, by timm name or on disk, and loading them at a chosen image size."""

import difflib
import pickle
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, overload

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)
from safetensors import SafetensorError
from torch import Tensor

from tailwise.core.errors import UnavailableWeights, UserError
from tailwise.core.files import read_json, user_path
from tailwise.encoders.own import OwnNetwork
from tailwise.encoders.pretrained import Pretrained, without_timm
from tailwise.encoders.timm_network import require_whole_patches

_DINOV2_SIZES = {384: "small", 768: "base", 1024: "large", 1536: "giant"}
_WEIGHTS, _CONFIG = "model.safetensors", "config.json"


@dataclass(frozen=True)
class Backbone:
    """An architecture with its weights, before an image size is chosen."""

    architecture: str
    config: dict[str, Any]  # timm's `pretrained_cfg`
    weights: dict[str, Tensor] | None  # None: timm fetches them from the address in `config`
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def native_size(self) -> int:
        return self.config["input_size"][-1]

    def load(self, size: int) -> Pretrained:
        arguments: dict[str, Any] = self.arguments | ({"img_size": size} if self.config.get("fixed_input_size") else {})
        overlay = {}
        if self.weights is not None:
            # Declaring the file's own head keeps timm's loading strict, so that no layer stays random unnoticed.
            heads = self.config.get("classifier") or ""
            head = self.weights.get(f"{heads if isinstance(heads, str) else heads[0]}.weight", ())
            overlay = {"state_dict": self.weights, "num_classes": len(head)}
        spec = {
            "architecture": self.architecture,
            "arguments": arguments,
            "size": size,
            "int8": True,
            "mean": list(self.config["mean"]),
            "std": list(self.config["std"]),
        }
        try:
            model: Any = timm.create_model(
                self.architecture, pretrained=True, pretrained_cfg_overlay=overlay, **arguments
            )
            model.pretrained_cfg.pop("state_dict", None)  # or the model would hold its weights twice
            model.reset_classifier(0)
            require_whole_patches(model, self.architecture, size)
            return without_timm(Pretrained(spec, model))
        except OSError as error:
            address = self.config.get("url") or "them from their publisher"
            raise _unavailable(self.architecture, address, error) from error
        except (RuntimeError, AssertionError) as error:
            reason = " ".join(str(error).split())[:200]
            raise UserError(f"Cannot use these weights as {self.architecture} at {size} pixels: {reason}") from error


def load_pretrained(model: str, size: int) -> Pretrained:
    return find_backbone(model).load(size)


@overload
def find_backbone(model: str) -> Backbone: ...


@overload
def find_backbone(model: OwnNetwork) -> OwnNetwork: ...


def find_backbone(model: str | OwnNetwork) -> Backbone | OwnNetwork:
    """As text, `model` is a timm name, hf-hub:OWNER/NAME, a weights file, a folder that holds one, or NAME=FILE."""
    if isinstance(model, OwnNetwork):
        return model
    name, _, file = model.partition("=")
    path = user_path(model)
    if file and timm.is_model(name):
        return _named_file(name, user_path(file))
    # timm reads all that follows a dot as a tag, so it would take resnet18.pth for one of its names.
    if timm.is_model(model) and ":" not in model and not path.is_file():
        config = _config(model)
        repository = config.get("hf_hub_id")
        if not repository and not config.get("url"):
            raise UserError(f"timm has no pretrained weights for {model}. Give yours with --model {model}=FILE.")
        plain = repository and not config.get("hf_hub_filename")
        return Backbone(model, config, _read(_fetch(str(repository), _WEIGHTS)) if plain else None)
    if model.startswith(("hf-hub:", "hf_hub:")):
        repository = model.partition(":")[2]
        return _described(_fetch(repository, _CONFIG), _fetch(repository, _WEIGHTS))
    if not path.exists():
        close = difflib.get_close_matches(model, timm.list_models())
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise UserError(f"--model {model} is neither a file nor the name of a timm model.{hint}")
    return _from_file(path / _WEIGHTS if path.is_dir() else path)


def _named_file(name: str, path: Path) -> Backbone:
    """A file does not say how its inputs were normalised, so the name must."""
    tags = {} if "." in name else timm.models.get_arch_pretrained_cfgs(name)
    examples = {(config.mean, config.std): tag for tag, config in reversed(tags.items())}
    if len(examples) > 1:
        choices = "; ".join(f"{tag} has the mean {mean}" for (mean, _), tag in examples.items())
        raise UserError(
            f"The weights of {name} differ in how they normalise pixels ({choices}). "
            f"Name those that {path.name} holds or was trained from, as in --model {name}.TAG={path}."
        )
    return Backbone(name, _config(name), _read(path))


def _from_file(path: Path) -> Backbone:
    if timm.is_model(path.stem):
        return _named_file(path.stem, path)
    if path.stem in ("model", "pytorch_model") and path.with_name(_CONFIG).is_file():
        return _described(path.with_name(_CONFIG), path)
    weights = _read(path)
    patches = weights.get("patch_embed.proj.weight")
    if patches is None or patches.shape[-1] != 14 or "blocks.0.ls1.gamma" not in weights:
        raise UserError(f"Cannot tell which architecture {path} is for. Name it, as in --model resnet50={path}.")
    registers = "_reg4" if weights.keys() & {"reg_token", "register_tokens"} else ""
    name = f"vit_{_DINOV2_SIZES.get(len(patches), 'small')}_patch14{registers}_dinov2.lvd142m"
    return Backbone(name, _config(name), weights)


def _described(description: Path, weights: Path) -> Backbone:
    """A model as timm saves it for the Hugging Face hub."""
    try:
        saved = read_json(description)
        name = saved["architecture"]
        config = _config(name) | saved.get("pretrained_cfg", {})
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{description} does not describe a timm model. Use --model NAME={weights}.") from error
    return Backbone(name, config, _read(weights), saved.get("model_args", {}))


def _config(name: str) -> dict[str, Any]:
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        known = ", ".join(timm.list_pretrained(name.partition(".")[0] + ".*")) or "none"
        raise UserError(f"timm has no weights named {name}. Those of this architecture: {known}.") from error
    assert config is not None
    return config.to_dict()


def _read(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise UserError(f"There is no weights file at {path}.")
    try:
        return timm.models.load_state_dict(str(path), weights_only=True)  # so that a file cannot run code
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or is not a safetensors or PyTorch file of weights alone.") from error


def _fetch(repository: str, file: str) -> Path:
    """A file from the Hugging Face hub. One that was fetched before is used without touching the network."""
    try:
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:  # the hub's client lets its HTTP library's errors through, and has changed libraries
        raise _unavailable(repository, f"https://huggingface.co/{repository}/resolve/main/{file}", error) from error


def _unavailable(name: str, address: str, error: Exception) -> UserError:
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, GatedRepoError):
        return UnavailableWeights(f"{name} is gated. Ask for access on its Hugging Face page, and then {log_in}.")
    if isinstance(error, RepositoryNotFoundError | HFValidationError):
        return UnavailableWeights(
            f"The Hugging Face hub has no model {name}. Check the name, as in OWNER/NAME. If it is private, {log_in}."
        )
    if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
        return UnavailableWeights(
            f"{name} is on the Hugging Face hub, but not with the {_CONFIG} and {_WEIGHTS} of a timm model. If it has "
            "the weights of one in another file, download that and pass it with --model ARCHITECTURE=FILE."
        )
    if getattr(getattr(error, "response", None), "status_code", None) == HTTPStatus.UNAUTHORIZED:
        return UnavailableWeights(f"The Hugging Face hub refused access to {name}. Check the name, and {log_in}.")
    return UnavailableWeights(
        f"The weights of {name} are not on this machine and could not be downloaded. Connect to the network once; "
        f"or fetch {address} elsewhere and pass it with --model FILE; or use --mode scratch, which needs no weights."
    )

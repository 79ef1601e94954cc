"""A predictor on disk: its tensors in safetensors, and all else in JSON."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path, read_json, write_json
from tailwise.core.run_files import DESCRIPTION, WEIGHTS
from tailwise.core.stored import reading, require_version
from tailwise.data.decoding import PER_IMAGE, Decoding
from tailwise.encoders.image import ImageEncoder
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.predictors.base import Network, Predictor
from tailwise.predictors.cascade import CascadePredictor
from tailwise.predictors.network import NetworkPredictor
from tailwise.stats.outliers import OutlierDetector

VERSION = 2
KINDS: dict[str, type[Predictor]] = {
    kind.kind: kind for kind in (BackbonePredictor, NetworkPredictor, CascadePredictor)
}
RESIZE = "the whole upright frame, as 8-bit RGB, resized to size x size with Pillow's bicubic filter"
_CENTRES, _FAST = "outliers.centres", "fast."


def save_predictor(predictor: Predictor, folder: Path) -> None:
    tensors: dict[str, Tensor] = {}
    described = _describe(predictor, tensors)
    weights = save(tensors)
    predictor.checksum = hashlib.sha256(weights).hexdigest()
    with atomic_path(folder / WEIGHTS) as partial:
        partial.write_bytes(weights)
    about = {"version": VERSION, "classes": predictor.classes, **described, "sha256": predictor.checksum}
    write_json(folder / DESCRIPTION, about)


def _describe(predictor: Predictor, tensors: dict[str, Tensor], prefix: str = "") -> dict[str, Any]:
    """Its tensors are added to `tensors`."""
    network, outliers = predictor.network, None
    tensors |= {prefix + name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    if predictor.detector:
        outliers = dict(vars(predictor.detector))
        tensors[prefix + _CENTRES] = torch.from_numpy(outliers.pop("centres"))
    description = {
        "kind": predictor.kind,
        "architecture": predictor.architecture,
        "preprocessing": {
            "size": predictor.size,
            "resize": RESIZE,
            "deep_pixels": predictor.decoding.describe(),
            "decoding": predictor.decoding.to_json(),
            "mean": network.encoder.mean.tolist(),
            "std": network.encoder.std.tolist(),
            "mirror_mean": network.mirrors,
        },
        "calibration": {"temperature": predictor.temperature, "calibrated_on": predictor.calibrated_on},
        "outliers": outliers,
        **({"collapse": predictor.collapse} if predictor.collapse else {}),
    }
    if isinstance(predictor, CascadePredictor):
        description |= {"least_margin": predictor.least_margin, "fast": _describe(predictor.fast, tensors, _FAST)}
    return description


def load_predictor(folder: Path, device: torch.device) -> Predictor:
    if not (folder / DESCRIPTION).is_file():
        raise UserError(f"{folder} holds no trained model. If a fit there was cut short, repeat it with --resume.")
    with reading(folder / DESCRIPTION, "Copy the model again."):
        saved = read_json(folder / DESCRIPTION)
        require_version(folder / DESCRIPTION, saved["version"], VERSION)
        saved = _from_version_1(saved) if saved["version"] == 1 else saved
        expected = saved["sha256"]
        with reading(folder / WEIGHTS, "Copy the model again."), (folder / WEIGHTS).open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
            if expected not in (None, checksum):
                raise ValueError(f"its checksum is not the one in {DESCRIPTION}")
            tensors = load_file(folder / WEIGHTS)
        predictor = _rebuild(saved, saved["classes"], tensors, folder, device)
    predictor.checksum, predictor.collapse = checksum, saved.get("collapse", "")
    return predictor


def _rebuild(
    saved: dict[str, Any], classes: list[str], tensors: dict[str, Tensor], folder: Path, device: torch.device
) -> Predictor:
    kind, preprocessing, more = KINDS[saved["kind"]], saved["preprocessing"], dict(saved["calibration"])
    if kind is CascadePredictor:
        own = {name.removeprefix(_FAST): tensors.pop(name) for name in list(tensors) if name.startswith(_FAST)}
        more |= {"least_margin": saved["least_margin"], "fast": _rebuild(saved["fast"], classes, own, folder, device)}
    with torch.random.fork_rng(devices=[]):
        encoder = ImageEncoder(kind.build_body(saved["architecture"]), preprocessing["mean"], preprocessing["std"])
        network = Network(encoder, nn.Linear(encoder.width, len(classes)), preprocessing["mirror_mean"])
    with reading(folder / WEIGHTS, "Copy the model again."):
        detector = saved["outliers"] and OutlierDetector(tensors.pop(_CENTRES).numpy().copy(), **saved["outliers"])
        network.load_state_dict(tensors)
    size, decoding = preprocessing["size"], Decoding.from_json(preprocessing["decoding"])
    return kind(classes, network, saved["architecture"], size, decoding, device, detector=detector, **more)


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Its calibration and outlier detector are in the run's evidence: see `runs.version1`."""
    return saved | {
        "kind": "network" if isinstance(saved["architecture"], str) else "backbone",
        "preprocessing": {"mirror_mean": False, "decoding": PER_IMAGE.to_json()} | saved["preprocessing"],
        "calibration": {},
        "outliers": None,
        "sha256": None,
    }

"""The classifier as one ONNX file: pixels in, calibrated probabilities out, class names and resize rule inside."""

import copy
import json
import logging
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.core.errors import TrainingError, UserError
from tailwise.core.outputs import Output
from tailwise.predictors.base import Predictor

VERSION = 1
TOLERANCE = 2e-3  # in probability
RESIZE_RULE = (
    "Turn the image upright by its EXIF orientation and convert it to 8-bit RGB. Resize the whole frame to "
    "{size} x {size} with Pillow's bicubic filter, without cropping or padding. Pass uint8 [batch, {size}, {size}, 3]; "
    "scaling and normalisation are inside the model."
)


class _Probabilities(nn.Module):
    def __init__(self, network: nn.Module, temperature: float) -> None:
        super().__init__()
        self.network = network
        self.temperature = temperature

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.network(pixels) / self.temperature).softmax(dim=1)


def export_onnx(predictor: Predictor, pixels: np.ndarray, output: Output) -> float:
    """Write it only if it agrees with the predictor on `pixels`. Returns the largest gap in probability."""
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if find_spec(name) is None]:
        raise UserError(f"Export needs more packages. Run: pip install {' '.join(missing)}")
    import onnx
    import onnxruntime

    module = _Probabilities(copy.deepcopy(predictor.module()), predictor.temperature).cpu().float().eval()
    model = _convert(module, torch.from_numpy(pixels[[0, -1]]))
    size = pixels.shape[1]
    about = {"format_version": VERSION, "classes": json.dumps(predictor.classes), "image_size": size}
    about |= {"resize": RESIZE_RULE.format(size=size), "deep_pixels": predictor.decoding.describe()}
    onnx.helper.set_model_props(model, {key: str(value) for key, value in about.items()})
    content = model.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = module(torch.from_numpy(pixels)).numpy()
    batches = [part for part in (pixels[:1], pixels[1:]) if len(part)]  # other sizes than the one that was traced
    gap = float(np.abs(np.concatenate([session.run(None, {"pixels": part})[0] for part in batches]) - expected).max())
    if not gap <= TOLERANCE:
        raise TrainingError(f"The exported model's probabilities are off by up to {gap:.3g}, so it was not written.")
    output.write(content)
    return gap


def _convert(module: nn.Module, example: Tensor) -> Any:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # its notices and warnings are about PyTorch's insides
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                module,
                (example,),
                input_names=["pixels"],
                output_names=["probabilities"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    model = program.model_proto
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]  # stack traces, with paths on the exporting machine
    return model

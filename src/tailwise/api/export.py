"""Exporting a run, checked on the images that it kept."""

from pathlib import Path

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.outputs import claim
from tailwise.core.progress import log
from tailwise.data.decode import decode_image
from tailwise.predictors.export import export_onnx
from tailwise.report.findings import sample_images
from tailwise.runs.saved import SavedRun


def export_run(run: SavedRun, out: Path, *, force: bool) -> Path:
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UserError(f"The export is one ONNX file. Name it like model.onnx, not {out}.")
    output, size = claim(out, "export", force=force), run.predictor.size
    if samples := sample_images(run.path):
        pixels, kind = np.stack([decode_image(image, size) for image in samples]), "of your images"
    else:
        pixels = np.random.default_rng(0).integers(0, 256, (4, size, size, 3), np.uint8)
        kind = "images of noise (the run folder has no real ones)"
    gap = export_onnx(run.predictor, pixels, output)
    log.info("Wrote %s. On %d %s, its probabilities are within %.1g of the model's.", out, len(pixels), kind, gap)
    log.info("That is in float32. Where `predict` uses int8 or bfloat16, it can decide a close call differently.")
    return out

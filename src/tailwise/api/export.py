"""Exporting a run, checked on the images that it kept."""

from pathlib import Path

import numpy as np

from tailwise.api.survey import advisor_if_any
from tailwise.core.errors import UserError
from tailwise.core.outputs import claim
from tailwise.core.progress import log
from tailwise.data.decode import decode_image
from tailwise.inference.classifier import Classifier
from tailwise.inference.export import export_onnx
from tailwise.report.findings import sample_images


def export(classifier: Classifier, run: Path, out: Path, *, force: bool = False) -> Path:
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UserError(f"The export is one ONNX file. Name it like model.onnx, not {out}.")
    output = claim(out, "export", force=force)
    advisor, samples = advisor_if_any(classifier, run), sample_images(run)
    if samples:
        pixels, kind = np.stack([decode_image(image, classifier.size) for image in samples]), "of your images"
    else:
        pixels = np.random.default_rng(0).integers(0, 256, (4, classifier.size, classifier.size, 3), np.uint8)
        kind = "images of noise (the run folder has no real ones)"
    gap = export_onnx(classifier.network, classifier.classes, advisor.temperature if advisor else 1.0, pixels, output)
    log.info("Wrote %s. On %d %s, its probabilities are within %.1g of the model's.", out, len(pixels), kind, gap)
    log.info("That is in float32. Where `predict` uses int8 or bfloat16, it can decide a close call differently.")
    return out

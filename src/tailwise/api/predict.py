"""Probabilities for new images, for a chosen class mix."""

import hashlib
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.analysis.calibration import calibrated
from tailwise.analysis.evidence import pool_sample
from tailwise.api.survey import advisor_if_any, advisor_of, survey
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.labels import some
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.inference.classifier import WEIGHTS, Classifier
from tailwise.inference.predictions import write_predictions

Prior = str | Mapping[str, float]


def probabilities(classifier: Classifier, run: Path, images: Any, prior: Prior = "balanced") -> np.ndarray:
    advisor, catalog = advisor_if_any(classifier, run), list_images(images)
    temperature, mix = advisor.temperature if advisor else 1.0, _mix(classifier, run, catalog, prior)
    result = np.empty((len(catalog), len(classifier.classes)))
    for scored in classifier.scores(catalog):
        for row, error in zip(scored.rows, scored.errors, strict=True):
            if error:
                advice = "predict_to_csv gives such a file a row with the reason, and goes on."
                raise UserError(f"Cannot read {catalog.where(row)}: {error}. {advice}")
        result[scored.rows] = calibrated(scored.logits, temperature, mix)
    result /= result.sum(axis=1, keepdims=True)
    return result


def predict_to_csv(
    classifier: Classifier,
    run: Path,
    images: Any,
    out: Path,
    prior: Prior = "balanced",
    *,
    strict: bool = False,
    force: bool = False,
) -> None:
    advisor, catalog = advisor_if_any(classifier, run), list_images(images)
    output = claim_table(out, "predict", catalog.sources, force=force)
    temperature, mix = advisor.temperature if advisor else 1.0, _mix(classifier, run, catalog, prior)
    names = np.array(classifier.classes, dtype=object)

    def predict(remaining: Catalog) -> Iterator[dict[str, Any]]:
        for scored in classifier.scores(remaining):
            chances = calibrated(scored.logits, temperature, mix)
            yield {
                "label": names[chances.argmax(axis=1)],
                "confidence": chances.max(axis=1),
                "error": scored.errors,
                "unfamiliar": advisor.familiarity.flags(scored.features) if advisor else [None] * len(chances),
            }

    with (run / WEIGHTS).open("rb") as file:
        weights = hashlib.file_digest(file, "sha256").hexdigest()
    identity = ascii((weights, classifier.classes, temperature, None if mix is None else mix.tolist()))
    digest = hashlib.sha256(identity.encode()).hexdigest()
    written = write_predictions(catalog, output, digest, predict, extra=("unfamiliar",), strict=strict)
    if advisor and advisor.caveat:
        log.warning("%s", advisor.caveat)
    log.info("Wrote %s rows to %s.", f"{written.rows:,}", out)


def _mix(classifier: Classifier, run: Path, catalog: Catalog, prior: Prior) -> np.ndarray | None:
    if isinstance(prior, str) and prior == "balanced":
        return None
    if isinstance(prior, str) and prior == "pool":
        advisor = advisor_of(classifier, run)
        return survey(classifier, advisor, catalog.take(pool_sample(len(catalog)))).census_taker(advisor).whole.mix()
    if not isinstance(prior, Mapping):
        raise UserError(f"The prior must be balanced or pool (in Python, or a dict of class shares), not {prior!r}.")
    if unknown := [repr(name) for name in prior if name not in classifier.classes]:
        raise UserError(f"The prior names {some(unknown)}, but the classes are {some(classifier.classes)}.")
    if missing := [repr(name) for name in classifier.classes if name not in prior]:
        raise UserError(f"The prior has no share for {some(missing)}. Give 0 to rule a class out.")
    mix = np.array([prior[name] if isinstance(prior[name], Real) else np.nan for name in classifier.classes], float)
    if not (np.isfinite(mix).all() and mix.min() >= 0 and mix.max() > 0):
        raise UserError("The prior's shares must be finite numbers, not negative, and not all zero.")
    return mix / mix.sum()

"""Probabilities for new images, for a chosen class prior, and which predictions can be accepted unseen."""

import hashlib
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.image_set import ImageSet, warn_of_limits
from tailwise.api.prediction_formats import SUFFIXES, Conversion, choose_format, ranked_columns
from tailwise.api.prediction_writer import write_predictions
from tailwise.api.review import Review
from tailwise.api.sorted_folder import SortedFolder
from tailwise.core import VERSION
from tailwise.core.errors import UserError
from tailwise.core.files import partial_path
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.labels import some
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table, written_rows
from tailwise.predictors.base import Scores
from tailwise.predictors.scoring import score_images
from tailwise.runs.saved import SavedRun
from tailwise.stats.calibration import softmax
from tailwise.stats.prevalence import ImageSummaries
from tailwise.stats.strata import POOL_SAMPLE, fixed_sample

Prior = str | Mapping[str, float]
TESTED_IMAGES = 5000  # that are enough to test a set against the labels
TESTED_FEATURES = 100  # the fewest of those that a cascade sends to its backbone for that; `count` takes more


def predict_probabilities(run: SavedRun, images: Any, prior: Prior) -> np.ndarray:
    catalog = list_images(images)
    seen = ImageSet(run, catalog, keep_logits=True) if _is_pool(prior) else None
    shares = _shares(run, catalog, prior, seen)
    scored = seen.scored if seen else score_images(run.predictor, catalog, keep_logits=True)
    for name, error in scored.unreadable.items():
        raise UserError(
            f"Cannot read {name}: {error}. predict_to_csv gives such a file a row with the reason, and goes on."
        )
    result = softmax(scored.logits, shares).astype(float)
    return result / result.sum(axis=1, keepdims=True)


def predict_table(
    run: SavedRun,
    images: Any,
    out: Path,
    prior: Prior,
    *,
    audit: Any,
    precision: float | None,
    top: int,
    format: str | None,
    sort_into: Path | None,
    strict: bool,
    force: bool,
) -> None:
    if precision is not None and not 0.5 <= precision < 1:
        raise UserError(f"--precision is a share from 0.5 to under 1, such as 0.95, not {precision:g}.")
    predictor = run.predictor
    if top < 1:
        raise UserError(f"--top must be at least 1, not {top}.")
    top, format = min(top, len(predictor.classes)), choose_format(out, format)
    catalog = list_images(images)
    conversion = Conversion(format, catalog, predictor.classes, top, f"tailwise {VERSION} {predictor.checksum[:8]}")
    folder = sort_into and SortedFolder.claim(sort_into, catalog, out, force=force)
    output = claim_table(out, "predict", catalog.sources, force=force, suffix=SUFFIXES[format])
    reviewed = audit is not None or precision is not None
    # A larger set takes its prior from a sample, so that its rows are written as they come and the job can resume.
    scored_first = reviewed or (_is_pool(prior) and len(catalog) <= POOL_SAMPLE)
    seen = ImageSet(run, catalog, audit, keep_logits=True) if scored_first else None
    shares, names = _shares(run, catalog, prior, seen), np.array(predictor.classes, dtype=object)
    review = Review(seen, shares, precision) if seen and reviewed else None
    tested: list[ImageSummaries] = []

    def score(remaining: Catalog) -> Iterator[Scores]:
        for batch in predictor.scores(remaining, TESTED_FEATURES):
            sample = (batch.rows % (len(remaining) // TESTED_IMAGES + 1) == 0) & (np.array(batch.errors) == "")
            tested.append(ImageSummaries.of(batch.features[sample], batch.logits[sample], batch.outlier_scores[sample]))
            yield batch

    def predict(remaining: Catalog, first: int) -> Iterator[dict[str, Any]]:
        for batch in seen.scored.batches(first, len(remaining)) if seen else score(remaining):
            chances = softmax(batch.logits, shares)
            guesses, confidences = chances.argmax(axis=1), chances.max(axis=1)
            columns = {"label": names[guesses], "confidence": confidences, "error": batch.errors}
            columns["unfamiliar"] = batch.outlier_scores > 1 if predictor.detector else [None] * len(chances)
            columns |= review.columns(remaining, batch, guesses, confidences) if review else {}
            yield columns | _runners_up(chances, columns["confidence"], names, top)

    def deliver(table: Path) -> None:
        if folder:
            folder.fill(written_rows(table))
        if format == "csv":
            output.publish(table)
            return
        with partial_path(out) as partial:
            conversion.write(table, partial)
            output.publish(partial)

    identity = [
        predictor.checksum,
        predictor.classes,
        predictor.temperature,
        getattr(predictor, "least_margin", None),
        None if shares is None else shares.tolist(),
    ]
    digest = hashlib.sha256(ascii([*identity, review and review.identity]).encode()).hexdigest()
    extra = (
        ["unfamiliar"]
        + ["accepted"] * (precision is not None)
        + [name for pair in ranked_columns(top)[1:] for name in pair]
    )
    written = write_predictions(catalog, output, digest, predict, extra=extra, strict=strict, deliver=deliver)
    if review:
        review.explain()
    elif seen:
        seen.explain()
    else:
        warn_of_limits(run, run.counter(ImageSummaries.concat(tested)) if run.labeled and tested else None)
    log.info("Wrote %s rows to %s.", f"{written.rows:,}", out)


def _runners_up(chances: np.ndarray, shown: np.ndarray, names: np.ndarray, top: int) -> dict[str, np.ndarray]:
    """They share what the `shown` confidence of the first leaves, which an audit may have changed."""
    if top == 1:
        return {}
    order = np.argsort(-chances, axis=1, kind="stable")[:, 1:]
    others = np.take_along_axis(chances, order, axis=1).astype(float)
    others *= ((1 - shown) / others.sum(axis=1).clip(np.finfo(float).tiny))[:, None]
    columns: dict[str, np.ndarray] = {}
    for rank, (label, confidence) in enumerate(ranked_columns(top)[1:]):
        columns |= {label: names[order[:, rank]], confidence: others[:, rank]}
    return columns


def _is_pool(prior: Prior) -> bool:
    return isinstance(prior, str) and prior == "pool"  # an array would compare cell by cell


def _shares(run: SavedRun, catalog: Catalog, prior: Prior, seen: ImageSet | None) -> np.ndarray | None:
    classes = run.predictor.classes
    if isinstance(prior, str) and prior == "balanced":
        return None
    if _is_pool(prior):
        return (seen or ImageSet(run, catalog.take(fixed_sample(len(catalog))))).counts().prior()
    if not isinstance(prior, Mapping):
        raise UserError(f"The prior must be balanced or pool (in Python, or a dict of class shares), not {prior!r}.")
    if unknown := [repr(name) for name in prior if name not in classes]:
        raise UserError(f"The prior names {some(unknown)}, but the classes are {some(classes)}.")
    if missing := [repr(name) for name in classes if name not in prior]:
        raise UserError(f"The prior has no share for {some(missing)}. Give 0 to rule a class out.")
    shares = np.array([prior[name] if isinstance(prior[name], Real) else np.nan for name in classes], float)
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
        raise UserError("The prior's shares must be finite numbers, not negative, and not all zero.")
    return shares / shares.sum()

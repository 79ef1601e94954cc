"""Putting what a fit found out into words, pictures and lists."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.core.progress import log
from tailwise.core.run_files import SKIPPED, SUSPECTS, read_history
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.data.labels import some
from tailwise.data.sheets import write_csv
from tailwise.learners.assessment import Assessment, PoolAssessment
from tailwise.learners.selection import Selection
from tailwise.report.caveats import CAVEATS, OTHER, SHIFTED
from tailwise.report.curves import curves_of
from tailwise.report.findings import save_findings, write_report
from tailwise.report.page import percent
from tailwise.report.thumbnails import encode, thumbnails
from tailwise.stats.accuracy import main_confusions, wilson
from tailwise.stats.calibration import softmax
from tailwise.stats.comparison import Comparison
from tailwise.stats.strata import stratified_sample

GALLERY = 18
SAMPLES = 12
SKIPPED_SHOWN = 500
THIN_EVIDENCE = 20  # tested images
UNTESTED_POOL = "This fit did not test that. To find out, fit again without the pool, and compare on held-out images."


def compose_report(run: Path, selection: Selection, found: Assessment, summary: Mapping[str, Any]) -> None:
    """Save the report and its data in the run folder, and print its main points."""
    dataset, accuracy = found.features.images, found.accuracy
    samples = thumbnails(dataset.labeled, stratified_sample(dataset.labels, SAMPLES), decoding=dataset.decoding)
    previews = [
        {"caption": caption, "images": [{"name": caption, "jpeg": encode(image)} for image in images[:SAMPLES]]}
        for caption, images in selection.best.previews.items()
    ]
    if dataset.skipped:
        write_csv(run / SKIPPED, ["file", "reason"], dataset.skipped)
    findings: dict[str, Any] = {
        "labeled_images": len(dataset.labeled),
        "pool_images": len(dataset.pool),
        "accuracy": accuracy and {"value": accuracy.balanced, "low": accuracy.low, "high": accuracy.high},
        "basis": _basis(found, selection.best.encoder_saw_labels),
        "pool_verdict": selection.verdict or (UNTESTED_POOL if len(dataset.pool) else "There were none."),
        "pool_gain": _gain(selection.comparison),
        "bursts": {
            "count": selection.bursts.count,
            "images": selection.bursts.images,
            "text": selection.bursts.describe(),
        },
        "recalls": _recalls(found),
        "confusions": _confusions(found),
        **_suspects(run, found),
        **(_pool(found, found.pool) if found.pool else {"mix": [], "suggestions": []}),
        "warnings": _warnings(found),
        "curves": curves_of(read_history(run)),
        "samples": samples,
        "previews": previews or [{"caption": "labeled images", "images": samples}],
        "skipped": dataset.skipped[:SKIPPED_SHOWN],
        "skipped_count": len(dataset.skipped),
        "summary": {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in summary.items()},
    }
    save_findings(run, findings)
    for sentence in filter(None, (selection.bursts.describe(), selection.verdict)):
        log.info("%s", sentence)
    if accuracy:
        figures = map(percent, (accuracy.balanced, accuracy.low, accuracy.high))
        log.info("Balanced accuracy %s (95%% interval %s to %s). %s", *figures, findings["basis"])
    for warning in findings["warnings"]:
        log.warning("%s", warning)
    write_report(run)


def _gain(comparison: Comparison | None) -> dict[str, float] | None:
    if comparison is None or np.isnan(comparison.margin):
        return None
    gain = comparison.with_pool - comparison.labels_only
    return {"value": gain, "low": max(gain - comparison.margin, -1), "high": min(gain + comparison.margin, 1)}


def _basis(found: Assessment, encoder_saw_labels: bool) -> str:
    if found.accuracy is None:
        cause = "The network has learned its labels by heart" if encoder_saw_labels else "No label could be held out"
        return f"{cause}, so they cannot test it. Fit with --val, or run tailwise eval on images that it has not seen."
    images = f"{found.accuracy.tested.sum():,}"
    in_turn = f"Measured on {images} labeled images, each held out in turn, and corrected for what that costs."
    return {
        "validation": f"Measured on {images} validation images.",
        "cross-validation": f"{in_turn} It holds for new images that resemble them.",
        "trial": f"Measured on {images} labeled images that a shorter trial run never saw, and corrected for that.",
        "teacher": f"{in_turn} This is the model before tuning, as the tuned one has seen every label; --val tests it.",
    }[found.tested.source]


def _warnings(found: Assessment) -> list[str]:
    classes, accuracy, pool = found.predictor.classes, found.accuracy, found.pool
    warnings = list(filter(None, [found.predictor.collapse, CAVEATS.get(found.errors.basis)]))
    if accuracy and accuracy.tested.sum() < THIN_EVIDENCE:
        warnings.append("The evidence is too thin to score this model with any confidence. Label more images.")
    if accuracy and (untested := [classes[index] for index in np.flatnonzero(accuracy.tested == 0)]):
        warnings.append(f"Not tested, and so left out of the score: {some(untested, 8)}.")
    if pool and pool.counts.shifted:
        warnings.append(SHIFTED.replace("These images", "The pool's images"))
    if pool and pool.tally.sum() >= 20 * len(classes) and not pool.tally.all():
        never = [classes[index] for index in np.flatnonzero(pool.tally == 0)]
        warnings.append(f"Never predicted in the pool, so either absent or not learned: {some(never, 8)}.")
    return warnings


def _recalls(found: Assessment) -> list[dict[str, Any]]:
    rows = []
    for index, name in enumerate(found.predictor.classes):
        row: dict[str, Any] = {"name": name, "labels": int(found.features.labels.counts[index]), "tested": 0}
        if found.accuracy and (tested := int(found.accuracy.tested[index])):
            right = int(found.accuracy.right[index])
            low, high = map(float, wilson(right / tested, tested))
            row |= {"tested": tested, "right": right, "recall": right / tested, "low": low, "high": high}
        rows.append(row)
    return sorted(rows, key=lambda row: (row.get("recall", 2), -row["tested"], row["labels"]))


def _catalog(dataset: Dataset, source: str) -> Catalog:
    return dataset.val if source == "validation" and dataset.val else dataset.labeled


def _confusions(found: Assessment) -> list[dict[str, Any]]:
    dataset = found.features.images
    return [
        {
            "truth": dataset.classes[truth],
            "guess": dataset.classes[guess],
            "count": len(rows),
            "tested": int(found.tested.iid().labels.counts[truth]),
            "images": thumbnails(_catalog(dataset, found.tested.source), rows[:4], decoding=dataset.decoding),
        }
        for truth, guess, rows in main_confusions(found.tested, 9)
    ]


def _suspects(run: Path, found: Assessment) -> dict[str, Any]:
    dataset = found.features.images
    table: list[tuple[str, str, str, float]] = []
    shown: list[dict[str, str]] = []
    for suspects in found.suspects:
        catalog = _catalog(dataset, suspects.source)
        cells = [
            (catalog.where(row), catalog.labels[row], dataset.classes[chances.argmax()], chances.max())
            for row, chances in zip(suspects.rows, softmax(suspects.logits), strict=True)
        ]
        captions = [f"labeled {label}, looks like {guess}" for _, label, guess, _ in cells]
        shown += thumbnails(catalog, suspects.rows[: GALLERY - len(shown)], captions, dataset.decoding)
        table += cells
    if table:
        write_csv(run / SUSPECTS, ["file", "labeled_as", "looks_like", "confidence"], table)
    return {"suspects": shown, "suspect_count": len(table)}


def _pool(found: Assessment, pool: PoolAssessment) -> dict[str, Any]:
    dataset, labels, size = found.features.images, found.features.labels, int(pool.tally.sum())
    shares = {"labeled": np.append(labels.counts / len(labels), 0), "tally": np.append(pool.tally / size, 0)}
    columns, names = shares | vars(pool.counts.prevalence), [*dataset.classes, OTHER]
    picked = dataset.pool.take(list(pool.suggestions))
    if len(set(dataset.pool.sources)) > 1:  # two pools may use the same names
        picked.names = [picked.where(row) for row in range(len(picked))]
    source = "the whole pool" if size == len(dataset.pool) else f"a random {size:,} of the pool's images"
    how = "corrected for the model's errors" if len(found.errors) else "without correction"
    return {
        "mix": [
            {"name": names[index], **{key: float(column[index]) for key, column in columns.items()}}
            for index in np.argsort(-columns["share"][: len(dataset.classes) + pool.counts.has_other], kind="stable")
        ],
        "mix_basis": f"Estimated from {source}, {how}.",
        "suggestions": thumbnails(picked, range(len(picked)), list(pool.suggestions.values()), dataset.decoding),
    }

"""Working out, at the end of a fit, all that its report says."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.analysis.accuracy import Accuracy, main_confusions, measure_accuracy, suspect_labels, wilson
from tailwise.analysis.advisor import Advisor
from tailwise.analysis.calibration import calibrated, temperature_for
from tailwise.analysis.census import CensusTaker
from tailwise.analysis.evidence import Evidence, Examples
from tailwise.analysis.suggestions import choose
from tailwise.core.progress import log
from tailwise.core.run_files import read_history
from tailwise.core.strata import even_sample
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.data.labels import some
from tailwise.data.sheets import write_csv
from tailwise.report.curves import curves_of
from tailwise.report.findings import save_findings, write_report
from tailwise.report.page import percent
from tailwise.report.thumbnails import encode, thumbnails

GALLERY = 18
SAMPLES = 12
SKIPPED_SHOWN = 500
THIN_EVIDENCE = 20  # tested images


def record_fit(
    run: Path,
    evidence: Evidence,
    dataset: Dataset,
    summary: Mapping[str, Any],
    previews: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Save the evidence, the findings and the report in the run folder."""
    advisor = Advisor(evidence)
    replace(evidence, temperature=advisor.temperature).save(run)
    tested, catalog = evidence.labeled, dataset.labeled
    if evidence.val is not None and dataset.val is not None:
        tested, catalog = evidence.val, dataset.val
    accuracy = measure_accuracy(tested, cross_validated=tested is evidence.labeled)
    warnings = _warnings(advisor, accuracy)
    samples = thumbnails(dataset.labeled, even_sample(dataset.labels, SAMPLES))
    shown = [
        {"caption": caption, "images": [{"name": caption, "jpeg": encode(image)} for image in images[:SAMPLES]]}
        for caption, images in (previews or {}).items()
    ]
    if dataset.skipped:
        write_csv(run / "skipped.csv", ["file", "reason"], dataset.skipped)
    untested = "This mode does not test that. To find out, fit again without the pool, and compare on held-out images."
    findings = {
        "labeled_images": len(dataset.labeled),
        "pool_images": len(dataset.pool),
        "accuracy": accuracy and {"value": accuracy.balanced, "low": accuracy.low, "high": accuracy.high},
        "basis": _basis(evidence, accuracy),
        "pool_verdict": evidence.verdict or (untested if len(dataset.pool) else "There were none."),
        "recalls": _recalls(evidence, accuracy),
        "confusions": _confusions(evidence.classes, tested, catalog, accuracy),
        **_suspects(run, evidence, dataset),
        **_pool(advisor, dataset.pool, warnings),
        "warnings": warnings,
        "curves": curves_of(read_history(run)),
        "samples": samples,
        "previews": shown or [{"caption": "labeled images", "images": samples}],
        "skipped": dataset.skipped[:SKIPPED_SHOWN],
        "skipped_count": len(dataset.skipped),
        "summary": {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in summary.items()},
    }
    save_findings(run, findings)
    if accuracy:
        figures = map(percent, (accuracy.balanced, accuracy.low, accuracy.high))
        log.info("Balanced accuracy %s (95%% interval %s to %s). %s", *figures, findings["basis"])
    for warning in warnings:
        log.warning("%s", warning)
    write_report(run)


def _basis(evidence: Evidence, accuracy: Accuracy | None) -> str:
    if accuracy is None:
        cause = "The network has learned its labels by heart" if evidence.memorised else "No label could be held out"
        return f"{cause}, so they cannot test it. Fit with --val, or run tailwise eval on images that it has not seen."
    images = f"{accuracy.tested.sum():,}"
    if evidence.val is not None:
        return f"Measured on {images} validation images."
    basis = f"Measured on {images} labeled images, each held out in turn."
    if evidence.memorised:
        return f"{basis} This is the model before tuning: the tuned one has seen every label. Use --val to test it."
    return f"{basis} It holds for new images that resemble them."


def _warnings(advisor: Advisor, accuracy: Accuracy | None) -> list[str]:
    warnings = [advisor.caveat] if advisor.caveat else []
    if accuracy is not None:
        if accuracy.tested.sum() < THIN_EVIDENCE:
            warnings.append("The evidence is too thin to score this model with any confidence. Label more images.")
        if untested := [advisor.evidence.classes[index] for index in np.flatnonzero(accuracy.tested == 0)]:
            warnings.append(f"Not tested, and so left out of the score: {some(untested, 8)}.")
    return warnings


def _recalls(evidence: Evidence, accuracy: Accuracy | None) -> list[dict[str, Any]]:
    counts = np.bincount(evidence.labeled.labels, minlength=len(evidence.classes))
    rows = []
    for index, name in enumerate(evidence.classes):
        row: dict[str, Any] = {"name": name, "labels": int(counts[index]), "tested": 0}
        if accuracy is not None and (tested := int(accuracy.tested[index])):
            right = int(accuracy.right[index])
            low, high = map(float, wilson(right / tested, tested))
            row |= {"tested": tested, "right": right, "recall": right / tested, "low": low, "high": high}
        rows.append(row)
    return sorted(rows, key=lambda row: (row.get("recall", 2), -row["tested"], row["labels"]))


def _confusions(classes: list[str], tested: Examples, catalog: Catalog, accuracy: Accuracy | None) -> list[Any]:
    if accuracy is None:
        return []
    return [
        {
            "truth": classes[truth],
            "guess": classes[guess],
            "count": len(rows),
            "tested": int(accuracy.tested[truth]),
            "images": thumbnails(catalog, rows[:4]),
        }
        for truth, guess, rows in main_confusions(tested, 9)
    ]


def _suspects(run: Path, evidence: Evidence, dataset: Dataset) -> dict[str, Any]:
    table: list[tuple[str, str, str, float]] = []
    shown: list[dict[str, str]] = []
    for examples, catalog in ((evidence.labeled, dataset.labeled), (evidence.val, dataset.val)):
        if examples is None or catalog is None:
            continue
        scored = np.flatnonzero(examples.scored)
        chances = calibrated(examples.logits[scored], temperature_for(examples))
        found = suspect_labels(examples.labels[scored], chances)
        cells = [
            (catalog.where(row), evidence.classes[examples.labels[row]], evidence.classes[own.argmax()], own.max())
            for row, own in zip(scored[found], chances[found], strict=True)
        ]
        captions = [f"labeled {label}, looks like {guess}" for _, label, guess, _ in cells]
        shown += thumbnails(catalog, scored[found][: GALLERY - len(shown)], captions)
        table += cells
    if table:
        write_csv(run / "suspect_labels.csv", ["file", "labeled_as", "looks_like", "confidence"], table)
    return {"suspects": shown, "suspect_count": len(table)}


def _pool(advisor: Advisor, catalog: Catalog, warnings: list[str]) -> dict[str, Any]:
    """The pool's mix and the suggestions. Adds to `warnings`."""
    evidence, pool = advisor.evidence, advisor.evidence.pool
    if pool is None or pool.rows is None:
        return {"mix": [], "suggestions": []}
    size, classes = len(pool.rows), evidence.classes
    unfamiliar, rows = advisor.familiarity.flags(pool.features), np.arange(size)
    census = CensusTaker(advisor, pool.logits, unfamiliar, np.full(size, -1), rows).whole
    tally = np.bincount(pool.logits.argmax(axis=1), minlength=len(classes))
    if census.apart:
        warnings.append(
            f"{percent(unfamiliar.mean())} of the pool is unlike anything labeled: perhaps a new class, site or "
            "camera. The pool's mix sets most of these images apart, but they may still distort it."
        )
    if size >= 20 * len(classes) and (never := [classes[index] for index in np.flatnonzero(tally == 0)]):
        warnings.append(f"Never predicted in the pool, so either absent or not learned: {some(never, 8)}.")
    counts = np.bincount(evidence.labeled.labels, minlength=len(classes))
    columns = {"labeled": counts / counts.sum(), "tally": tally / size, **vars(census.shares)}
    mix = [
        {"name": classes[index], **{key: float(column[index]) for key, column in columns.items()}}
        for index in np.argsort(-census.shares.share, kind="stable")
    ]
    fresh = rows[~np.array(catalog.chosen, bool)[pool.rows]]
    picks = choose(advisor, pool.features, pool.logits, unfamiliar, fresh, census.mix(), GALLERY)
    picked = catalog.take(pool.rows[[pick.row for pick in picks]])
    if len(set(catalog.sources)) > 1:  # two pools may use the same names
        picked.names = [picked.where(row) for row in range(len(picked))]
    source = "the whole pool" if size == len(catalog) else f"a random {size:,} of the pool's images"
    how = "corrected for the model's errors" if len(advisor.held_out.labels) else "without correction"
    return {
        "mix": mix,
        "mix_basis": f"Estimated from {source}, {how}.",
        "suggestions": thumbnails(picked, range(len(picked)), [pick.reason for pick in picks]),
    }

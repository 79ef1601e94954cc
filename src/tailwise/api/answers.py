"""What a practitioner asks of a run: probabilities, counts, what to label next, the report and the export."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailwise.analysis.advisor import Advisor
from tailwise.analysis.calibration import calibrated
from tailwise.analysis.census import Census
from tailwise.analysis.evidence import pool_sample
from tailwise.analysis.suggestions import choose
from tailwise.api.survey import Survey, advisor_if_any, advisor_of, survey
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.decode import decode_image
from tailwise.data.labels import some
from tailwise.data.listing import list_images
from tailwise.data.sheets import prepare_output, write_csv
from tailwise.inference.classifier import WEIGHTS, Classifier
from tailwise.inference.export import export_onnx
from tailwise.inference.predictions import write_predictions
from tailwise.report.compose import record_fit
from tailwise.report.findings import sample_images, write_report

if TYPE_CHECKING:
    import pandas

__all__ = ["count", "export", "predict_to_csv", "probabilities", "record_fit", "suggest", "write_report"]

Prior = str | Mapping[str, float]
MAX_SUGGESTIONS = 10_000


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
    classifier: Classifier, run: Path, images: Any, out: Path, prior: Prior = "balanced", *, strict: bool = False
) -> None:
    advisor, catalog = advisor_if_any(classifier, run), list_images(images)
    _prepare(out, catalog)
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
    written = write_predictions(catalog, out, digest, predict, extra=("unfamiliar",), strict=strict)
    if advisor and advisor.caveat:
        log.warning("%s", advisor.caveat)
    log.info("Wrote %s rows to %s.", f"{written.rows:,}", out)


def count(
    classifier: Classifier, run: Path, images: Any, by: str | None = None, out: Path | None = None
) -> "pandas.DataFrame":
    if by not in (None, "folder", "group"):
        raise UserError(f"--by must be folder or group, not {by!r}.")
    advisor, catalog = advisor_of(classifier, run), list_images(images)
    if by == "group" and not any(catalog.groups):
        raise UserError("--by group needs a table of images with a filled-in `group` column.")
    _prepare(out, catalog)
    seen = survey(classifier, advisor, catalog)
    taker = seen.census_taker(advisor)
    _explain_count(advisor, seen, taker.whole)
    header = ["class", "share", "low", "high", "count", "predicted", "unfamiliar"]
    if by is None:
        return _table(header, _count_rows(classifier.classes, seen, seen.readable, taker.whole), out)
    parts = defaultdict(list)
    for row in seen.readable.tolist():
        parts[catalog.groups[row] if by == "group" else posixpath.dirname(catalog.names[row]) or "."].append(row)
    table = []
    for name in sorted(parts):
        rows = np.array(parts[name])
        census = taker.whole if len(parts) == 1 else taker.part(seen.distinct(rows))
        table += [(name, *cells) for cells in _count_rows(classifier.classes, seen, rows, census)]
    return _table([by, *header], table, out)


def suggest(classifier: Classifier, run: Path, pool: Any, n: int = 100, out: Path | None = None) -> "pandas.DataFrame":
    if not 1 <= n <= MAX_SUGGESTIONS:
        raise UserError(f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}, not {n}.")
    advisor, catalog = advisor_of(classifier, run), list_images(pool)
    _prepare(out, catalog)
    seen = survey(classifier, advisor, catalog, keep_features=True)
    rows = seen.distinct(seen.readable)
    rows = rows[(seen.known[rows] < 0) & ~np.isin(seen.keys[rows], advisor.evidence.declined)]
    if not len(rows):
        raise UserError("Each of these images is labeled already, or was suggested before and left blank.")
    mix = seen.census_taker(advisor).whole.mix()
    picks = choose(advisor, seen.features, seen.logits, seen.unfamiliar, rows, mix, n)
    if len(picks) < n:
        log.warning("Only %d images are left to suggest: the others are labeled, skipped or copies.", len(picks))
    folder = Path() if out is None else out.parent
    header = ["path", "label", "guess", "reason"] + ["group"] * any(catalog.groups)
    table = [(catalog.reference(row, folder), "", guess, why, catalog.groups[row]) for row, guess, why in picks]
    return _table(header, [cells[: len(header)] for cells in table], out, for_editing=True)


def export(classifier: Classifier, run: Path, out: Path) -> Path:
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UserError(f"The export is one ONNX file. Name it like model.onnx, not {out}.")
    advisor, samples = advisor_if_any(classifier, run), sample_images(run)
    if samples:
        pixels, kind = np.stack([decode_image(image, classifier.size) for image in samples]), "of your images"
    else:
        pixels = np.random.default_rng(0).integers(0, 256, (4, classifier.size, classifier.size, 3), np.uint8)
        kind = "images of noise (the run folder has no real ones)"
    out.parent.mkdir(parents=True, exist_ok=True)
    gap = export_onnx(classifier.network, classifier.classes, advisor.temperature if advisor else 1.0, pixels, out)
    log.info("Wrote %s. On %d %s, its probabilities are within %.1g of the model's.", out, len(pixels), kind, gap)
    log.info("That is in float32. Where `predict` uses int8 or bfloat16, it can decide a close call differently.")
    return out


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


def _prepare(out: Path | None, catalog: Catalog) -> None:
    if out is not None:
        prepare_output(out)
        if out.exists() and any(Path(name).is_file() and out.samefile(name) for name in set(catalog.sources)):
            raise UserError(f"{out} is the table of images itself. Write to another file.")


def _count_rows(classes: list[str], seen: Survey, rows: np.ndarray, census: Census) -> list[tuple[Any, ...]]:
    guesses, shares = seen.guesses[rows], census.shares
    tallies = [np.bincount(part, minlength=len(classes)) for part in (guesses, guesses[seen.unfamiliar[rows]])]
    counts = (shares.share * census.images).round(2)
    return list(zip(classes, shares.share, shares.low, shares.high, counts, *tallies, strict=True))


def _explain_count(advisor: Advisor, seen: Survey, whole: Census) -> None:
    if copies := len(seen.readable) - len(seen.distinct(seen.readable)):
        log.warning("%s files are exact copies of others. Each picture counts once, except in `predicted`.", copies)
    if whole.apart:
        log.warning(
            "%s of %s images are unlike anything labeled, too many for chance: a new class, or a new site or camera. "
            "About %s were set apart, and the shares, which describe the rest, may be off. `suggest` will offer some.",
            *(f"{number:,.0f}" for number in (seen.unfamiliar[seen.readable].sum(), len(seen.readable), whole.apart)),
        )
    if advisor.caveat:
        log.warning("%s", advisor.caveat)


def _table(
    header: list[str], rows: list[tuple[Any, ...]], out: Path | None, *, for_editing: bool = False
) -> "pandas.DataFrame":
    import pandas

    if out is not None:
        write_csv(out, header, rows, for_editing=for_editing)
        log.info("Wrote %s rows to %s.", f"{len(rows):,}", out)
    # As objects first: Arrow's text columns refuse file names that are not valid Unicode.
    table = pandas.DataFrame(rows, columns=header, dtype=object)
    numbers = {"share": float, "low": float, "high": float, "count": float, "predicted": int, "unfamiliar": int}
    return table.astype({name: kind for name, kind in numbers.items() if name in header})

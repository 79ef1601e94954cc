"""The images to label next, as a table that `fit` reads back."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailwise.api.image_set import ImageSet
from tailwise.api.table import Table
from tailwise.core.devices import pick_device
from tailwise.core.errors import UserError
from tailwise.core.files import user_path
from tailwise.core.outputs import Output
from tailwise.core.progress import log, show_messages
from tailwise.data.catalog import Catalog
from tailwise.data.decode import content_keys
from tailwise.data.listing import list_images
from tailwise.data.reading import ColumnNames, ImageFolder, with_options
from tailwise.data.sheets import claim_table
from tailwise.data.types import Images
from tailwise.labeling.embeddings import Embeddings, load_embedder
from tailwise.labeling.likeness import Likeness
from tailwise.runs.saved import SavedRun
from tailwise.stats.active_sampling import CANDIDATES, choose_rows, explain_choice, first_rows

if TYPE_CHECKING:
    import pandas

MAX_SUGGESTIONS = 10_000
LOOKED_AT = 5  # images that are embedded for each first suggestion, and no fewer than CANDIDATES in all


def suggest(
    pool: Images,
    n: int = 100,
    out: str | Path | None = None,
    *,
    images: ImageFolder = None,
    columns: ColumnNames = None,
    model: str | Path | None = None,
    img_size: int | None = None,
    channels: Sequence[int] | None = None,
    device: str = "auto",
    force: bool = False,
) -> "pandas.DataFrame":
    """Where to start with no labels: varied images that stand for the whole pool. With a run, see `Model.suggest`.

    Args:
        pool: The images to choose from.
        n: How many.
        out: A CSV file to write as well. With its labels filled in, `fit` reads it.
        images: Where a table's images are, if not under its own folder.
        columns: A table's heading for each role, such as `{"path": "File"}`.
        model: A timm name or a weights file, in place of DINOv2 small.
        img_size: The side, in pixels, that images are resized to for it.
        channels: Up to three channels of multi-channel images, counted from 1.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        force: Replace a file at `out` that `suggest` did not write, or that was changed.
    """
    show_messages()
    catalog, output = _listed(with_options(pool, images, columns), n, None if out is None else user_path(out), force)
    embedder = load_embedder(catalog, pick_device(device), model, img_size, channels)
    # The lowest hashes are as good as random, hold no copies, and are the images that `fit` embeds first.
    distinct = np.unique(content_keys(catalog), return_index=True)[1]
    sample = distinct[: max(CANDIDATES, LOOKED_AT * n)]
    embeddings = Embeddings(len(sample), embedder.encoder.width)
    embeddings.add(*embedder.collect(catalog.take(sample), "Embedding"))
    embeddings.require_readable(catalog.take(sample))
    readable = np.flatnonzero(embeddings.ready)
    if embeddings.errors:
        log.warning("Left out %s unreadable images. `tailwise check` lists them.", f"{len(embeddings.errors):,}")
    picks, members = first_rows(Likeness.of(embeddings).of_images(readable), n)
    sizes = np.maximum(np.round(members * len(distinct) / len(sample)), 1).astype(int)
    reasons = [("", f"unlike anything labeled: stands for about {size:,} of the pool") for size in sizes.tolist()]
    return _saved(catalog, sample[readable[picks]], reasons, n, output).frame()


def suggest_images(run: SavedRun, pool: Any, n: int, out: Path | None, *, force: bool) -> Table:
    catalog, output = _listed(pool, n, out, force)
    seen = ImageSet(run, catalog, keep_logits=True, keep_features=True)
    labeled, logits = seen.labeled, seen.scored.logits
    rows = seen.unlabeled[~np.isin(seen.keys[seen.unlabeled], labeled.declined)]
    if not len(rows):
        raise UserError("Each of these images is labeled already, or was suggested before and left blank.")
    picks = choose_rows(
        labeled.features,
        labeled.labels,
        seen.scored.features,
        logits,
        seen.summaries.outlier_scores,
        rows=rows,
        prior=seen.modelled.prior(),
        copy_distance=run.counter.detector.near_copy,
        n=n,
    )
    classes, unfamiliar = run.predictor.classes, (seen.summaries.outlier_scores > 1).tolist()
    reasons = [explain_choice(classes, labeled.labels.counts, logits[row], unfamiliar[row]) for row in picks]
    return _saved(catalog, picks, reasons, n, output)


def _listed(pool: Any, n: int, out: Path | None, force: bool) -> tuple[Catalog, Output | None]:
    if not 1 <= n <= MAX_SUGGESTIONS:
        raise UserError(f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}, not {n}.")
    catalog = list_images(pool)
    return catalog, claim_table(out, "suggest", catalog.sources, force=force) if out else None


def _saved(catalog: Catalog, picks: np.ndarray, reasons: list[tuple[str, str]], n: int, output: Output | None) -> Table:
    """`reasons` has each pick's guess, and why it is worth a label."""
    if len(picks) < n:
        log.warning("Only %d images are left to suggest: the others are labeled, skipped or copies.", len(picks))
    folder = Path() if output is None else output.path.parent
    header = ["path", "label", "guess", "reason"] + ["group"] * any(catalog.groups)
    rows = [
        (catalog.reference(row, folder), "", *why, catalog.groups[row])[: len(header)]
        for row, why in zip(picks.tolist(), reasons, strict=True)
    ]
    return Table(header, rows).saved(output, for_editing=True)

"""A random sample of a set of images, as a table to label."""

from pathlib import Path
from typing import Any

from tailwise.api.image_set import ImageSet
from tailwise.api.table import Table
from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.audits import draw_name
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table
from tailwise.runs.saved import SavedRun
from tailwise.stats.audit import draw_audit

MAX_AUDIT = 100_000


def audit_images(run: SavedRun, images: Any, n: int, out: Path | None, *, seed: int, force: bool) -> Table:
    if not 1 <= n <= MAX_AUDIT or seed < 0:
        raise UserError(f"An audit takes from 1 to {MAX_AUDIT:,} images, and a seed that is not negative.")
    catalog = list_images(images)
    if out and catalog.address(0) is None:
        raise UserError("A table cannot point to images in memory. Save them as files first.")
    output = claim_table(out, "audit", catalog.sources, force=force) if out else None
    seen = ImageSet(run, catalog)
    if not len(seen.unlabeled):
        raise UserError("Each of these images is labeled already, so there is nothing to audit.")
    places, chances = draw_audit(seen.beliefs, n, seed)
    rows, folder = seen.unlabeled[places], Path() if out is None else out.parent
    draw = draw_name(seen.keys[rows], len(seen.unlabeled), seen.keys)
    # It shows no guess, as people tend to agree with one.
    header = ["path", "label", "chance", "draw"] + ["group"] * any(catalog.groups)
    cells = [
        (catalog.reference(row, folder), "", chance, draw, catalog.groups[row])[: len(header)]
        for row, chance in zip(rows.tolist(), chances.tolist(), strict=True)
    ]
    table = Table(header, cells).saved(output, for_editing=True)
    log.info("Label the rows from the top, hard ones too. Then give the table to `eval`, or as --audit to `count`.")
    return table

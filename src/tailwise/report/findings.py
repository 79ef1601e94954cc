"""A fit's findings, stored with their thumbnails so that the report can be written again without the images."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError
from tailwise.core.files import copy_beside, read_json, write_json
from tailwise.core.outputs import claim, hidden_beside
from tailwise.core.progress import log
from tailwise.core.run_files import REPORT
from tailwise.report.page import render_page

FINDINGS = "findings.json"
VERSION = 1


def save_findings(run: Path, findings: Mapping[str, Any]) -> None:
    write_json(run / FINDINGS, {"version": VERSION, **findings})


def load_findings(run: Path) -> dict[str, Any]:
    try:
        findings = read_json(run / FINDINGS)
        version = findings["version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{run} holds no finished run: its {FINDINGS} is missing or damaged.") from error
    if version != VERSION:
        raise UserError(f"{run} was written by another version of tailwise. Fit again, or upgrade.")
    return findings


def write_report(run: Path, *, force: bool = False) -> Path:
    path, page = run / REPORT, render_page(load_findings(run))
    # Runs of version 0.1.0 have no note, nor do copies made without the hidden files, so an edit cannot be ruled out.
    if not force and path.is_file() and not hidden_beside(path).exists():
        if path.read_bytes() != page:
            log.info("The earlier page is kept as %s.", copy_beside(path, path))
        force = True
    claim(path, "report", force=force).write(page)
    return path


def sample_images(run: Path) -> list[bytes]:
    """A few of the labeled images, as small JPEG files."""
    samples = load_findings(run)["samples"] if (run / FINDINGS).exists() else []
    return [base64.b64decode(image["jpeg"]) for image in samples if image["jpeg"]]

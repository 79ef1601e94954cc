"""A fit's findings, stored with their thumbnails so that the report can be written again without the images."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError
from tailwise.core.files import read_json, write_json
from tailwise.report.page import write_page

FINDINGS, REPORT = "findings.json", "report.html"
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


def write_report(run: Path) -> Path:
    write_page(load_findings(run), run / REPORT)
    return run / REPORT


def sample_images(run: Path) -> list[bytes]:
    """A few of the labeled images, as small JPEG files."""
    samples = load_findings(run)["samples"] if (run / FINDINGS).exists() else []
    return [base64.b64decode(image["jpeg"]) for image in samples if image["jpeg"]]

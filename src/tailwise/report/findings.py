"""A fit's findings, stored with their thumbnails so that the report can be written again without the images."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tailwise.core.files import copy_beside, read_json, write_json
from tailwise.core.outputs import claim, hidden_beside
from tailwise.core.progress import log
from tailwise.core.run_files import FINDINGS, REPORT
from tailwise.core.stored import reading, require_version
from tailwise.report.page import render_page

VERSION = 2


def save_findings(run: Path, findings: Mapping[str, Any]) -> None:
    write_json(run / FINDINGS, {"version": VERSION, **findings})


def load_findings(run: Path) -> dict[str, Any]:
    with reading(run / FINDINGS, f"{run} holds no finished run."):
        findings = read_json(run / FINDINGS)
        require_version(run / FINDINGS, findings["version"], VERSION)
        return _from_version_1(findings) if findings["version"] == 1 else findings


def _from_version_1(findings: dict[str, Any]) -> dict[str, Any]:
    """It looked for no bursts, and gave the pool's gain only in words."""
    gain = None
    if stated := re.search(r"a change of (\S+) ± (\S+) points", findings["pool_verdict"]):
        value, margin = (float(points) / 100 for points in stated.groups())
        gain = {"value": value, "low": value - margin, "high": value + margin}
    return findings | {"pool_gain": gain, "bursts": {"count": 0, "images": 0, "text": ""}}


def stated_figures(run: Path) -> dict[str, Any]:
    """What a fit states about itself, without the pictures."""
    findings = load_findings(run)
    kept = (
        "pool_gain",
        "basis",
        "pool_verdict",
        "labeled_images",
        "pool_images",
        "bursts",
        "recalls",
        "warnings",
        "summary",
    )
    return {
        "balanced_accuracy": findings["accuracy"],
        **{key: findings[key] for key in kept},
        "pool_mix": findings["mix"],
    }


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

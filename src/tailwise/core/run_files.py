"""The files that every run has, for those that write them and those that read them without torch."""

import json
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError

RECORD, METRICS, REPORT = "run.json", "metrics.jsonl", "report.html"
RECORD_VERSION = 1
_MARKS = (RECORD, "model.json")  # a folder with either is a run, or a model that was copied out of one
_OTHER_NAMES = (
    *(METRICS, REPORT, "model.safetensors", "evidence.npz", "findings.json", "checkpoint.pt"),
    *("skipped.csv", "suspect_labels.csv", "split.npz", "test-features.npz", "failure.json"),
)


def belongs_to_run(path: Path) -> bool:
    return path.name.lower() in (*_MARKS, *_OTHER_NAMES) and any(path.with_name(name).exists() for name in _MARKS)


def read_history(folder: Path) -> list[dict[str, Any]]:
    text = (folder / METRICS).read_text(encoding="utf-8") if (folder / METRICS).exists() else ""
    try:
        return [json.loads(line) for line in text.split("\n")[:-1]]  # a line that is being written has no end yet
    except ValueError as error:
        raise UserError(f"{folder / METRICS} is damaged. Remove that run, and start it again.") from error

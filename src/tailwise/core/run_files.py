"""The files that every run has, for those that write them and those that read them without torch."""

import json
from pathlib import Path
from typing import Any

from tailwise.core.stored import reading

RECORD, METRICS, CHECKPOINT = "run.json", "metrics.jsonl", "checkpoint.pt"
DESCRIPTION, WEIGHTS, EVIDENCE = "model.json", "model.safetensors", "evidence.npz"
REPORT, FINDINGS, SKIPPED, SUSPECTS = "report.html", "findings.json", "skipped.csv", "suspect_labels.csv"
SPLIT, TEST_FEATURES, FAILURE = "split.npz", "test-features.npz", "failure.json"  # of `bench`
TRIALS = ("trial-labels-only", "trial")  # folders, while the run is unfinished
START_WEIGHTS = ".start.safetensors"  # of a caller's own network, also until then
RECORD_VERSION = 1
_MARKS = (RECORD, DESCRIPTION)  # a folder with either is a run, or a model that was copied out of one
_OTHER_NAMES = (
    METRICS,
    CHECKPOINT,
    WEIGHTS,
    EVIDENCE,
    REPORT,
    FINDINGS,
    SKIPPED,
    SUSPECTS,
    SPLIT,
    TEST_FEATURES,
    FAILURE,
)


def belongs_to_run(path: Path) -> bool:
    return path.name.lower() in (*_MARKS, *_OTHER_NAMES) and any(path.with_name(name).exists() for name in _MARKS)


def read_history(folder: Path) -> list[dict[str, Any]]:
    text = (folder / METRICS).read_text(encoding="utf-8") if (folder / METRICS).exists() else ""
    with reading(folder / METRICS, "Remove that run, and start it again."):
        return [json.loads(line) for line in text.split("\n")[:-1]]  # a line that is being written has no end yet

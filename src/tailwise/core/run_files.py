"""The files that every run has, for those that write them and those that read them without torch."""

import json
from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError

RECORD, METRICS = "run.json", "metrics.jsonl"
RECORD_VERSION = 1


def read_history(folder: Path) -> list[dict[str, Any]]:
    text = (folder / METRICS).read_text(encoding="utf-8") if (folder / METRICS).exists() else ""
    try:
        return [json.loads(line) for line in text.split("\n")[:-1]]  # a line that is being written has no end yet
    except ValueError as error:
        raise UserError(f"{folder / METRICS} is damaged. Remove that run, and start it again.") from error

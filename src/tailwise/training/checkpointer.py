"""A run's metrics log and checkpoint."""

import io
import json
from pathlib import Path
from typing import Any

import torch

from tailwise.core import ranks
from tailwise.core.files import atomic_path
from tailwise.core.run_files import CHECKPOINT, METRICS
from tailwise.core.stored import reading, require_version

VERSION = 2


class Checkpointer:
    """Only the first process writes. With no folder, nothing is written and the log stays in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.writes_to = folder if ranks.rank() == 0 else None
        self.history: list[dict[str, Any]] = []

    def log(self, entry: dict[str, Any]) -> None:
        self.history.append(entry)
        if self.writes_to:
            with (self.writes_to / METRICS).open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")

    def save(self, state: dict[str, Any]) -> None:
        if self.writes_to:
            content = io.BytesIO()  # torch.save would report a full disk as a RuntimeError
            torch.save({"version": VERSION, "history": json.dumps(self.history), **state}, content)
            with atomic_path(self.writes_to / CHECKPOINT) as partial:
                partial.write_bytes(content.getbuffer())

    def restore(self) -> dict[str, Any] | None:
        """The last checkpoint, if there is one. The log is cut back to it."""
        state = None
        if self.folder and (path := self.folder / CHECKPOINT).exists():
            with reading(path, "Delete it to train this run from its start."):
                state = torch.load(path, map_location="cpu", weights_only=True)
                require_version(path, state["version"], VERSION)
                self.history = json.loads(state["history"])
        if self.writes_to:
            with atomic_path(self.writes_to / METRICS) as partial:
                partial.write_text("".join(json.dumps(entry) + "\n" for entry in self.history), encoding="utf-8")
        return state

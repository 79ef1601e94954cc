"""A run's metrics log and checkpoint."""

import io
import json
import pickle
from pathlib import Path
from typing import Any

import torch

from tailwise.core import ranks
from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path
from tailwise.core.run_files import METRICS

CHECKPOINT = "checkpoint.pt"
VERSION = 1


class Journal:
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
            try:
                state = torch.load(path, map_location="cpu", weights_only=True)
            except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
                raise UserError(f"{path} is damaged. Delete it to train this run from its start.") from error
            if state.get("version") != VERSION:
                raise UserError(f"{path} was written by a newer tailwise. Upgrade to resume it.")
            self.history = json.loads(state["history"])
        if self.writes_to:
            with atomic_path(self.writes_to / METRICS) as partial:
                partial.write_text("".join(json.dumps(entry) + "\n" for entry in self.history), encoding="utf-8")
        return state

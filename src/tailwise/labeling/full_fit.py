"""`tailwise fit`, run for the page in a process of its own."""

import itertools
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_BAR = re.compile(r"(.+?):\s+(\d+)%\|.*?<([\d:?]+)")  # tqdm's: the task, how far it is, and the time left
_LINES_SHOWN = 8


def free_run_folder(table: Path) -> Path:
    endings = itertools.chain(["run"], (f"run-{number}" for number in itertools.count(2)))
    return next(path for ending in endings if not os.path.lexists(path := table.with_name(f"{table.stem}-{ending}")))


class FullFit:
    def __init__(self, arguments: Sequence[str], out: Path, on_success: Callable[[Path], None]) -> None:
        self.out, self.state = out, "running"
        self._started = self._ended = time.monotonic()
        self._lines: list[str] = []
        self._bar: re.Match[str] | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tailwise", "fit", *arguments, "--out", str(out)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",  # as text, a bar's carriage return ends a line too
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
        )
        threading.Thread(target=self._follow, args=(on_success,), daemon=True).start()

    def _follow(self, on_success: Callable[[Path], None]) -> None:
        with self._process as process:
            for line in filter(None, map(str.strip, process.stderr or ())):
                self._bar = _BAR.match(line)
                if not self._bar:
                    self._lines.append(line)
        self._ended = time.monotonic()
        if self._process.returncode == 0:
            self.state = "done"
            on_success(self.out)
        elif self.state == "running":
            self.state = "failed"

    def stop(self) -> None:
        if self.state == "running":
            self.state = "stopped"
            self._process.terminate()

    def progress(self) -> dict[str, Any]:
        running, bar = self.state == "running", self._bar
        return {
            "state": self.state,
            "folder": self.out.name,
            "seconds": round((time.monotonic() if running else self._ended) - self._started),
            "lines": self._lines[-_LINES_SHOWN:],
            "step": {"name": bar[1], "share": int(bar[2]) / 100, "left": bar[3]} if bar and running else None,
        }

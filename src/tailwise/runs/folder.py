"""A run's folder: who may write to it, and the record of what the run was."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from tailwise.core import VERSION, ranks
from tailwise.core.errors import UserError
from tailwise.core.files import read_json, remove_partials, write_json
from tailwise.core.options import model_title
from tailwise.core.run_files import CHECKPOINT, METRICS, RECORD, RECORD_VERSION, START_WEIGHTS, TRIALS, WEIGHTS
from tailwise.core.stored import require_version

LOCK = ".tailwise.lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record: dict[str, Any] = {}  # empty until the run begins, unless there is trained work to resume

    @property
    def finished(self) -> bool:
        return bool(self.record.get("finished"))

    @classmethod
    @contextmanager
    def claim(cls, path: Path, *, resume: bool, command: str = "fit") -> Iterator["RunFolder"]:
        """Hold the folder for one run. The system releases the lock however the process ends."""
        if path.exists() and not path.is_dir():
            raise UserError(f"--out {path} is a file. Name a new folder.")
        is_new = not path.exists()
        if not is_new and not (path / RECORD).exists() and any(not p.name.startswith(".") for p in path.iterdir()):
            raise UserError(f"{path} holds other files. Name a new or empty folder with --out.")
        _read_record(path, command)  # someone else's folder does not even get a lock file
        folder, lock = cls(path), FileLock(path / LOCK, timeout=0)
        if ranks.rank() == 0:
            try:
                path.mkdir(parents=True, exist_ok=True)
                lock.acquire()
            except Timeout:
                raise UserError(f"Another run is using {path}. Wait for it, or name another folder.") from None
            except OSError as error:
                raise UserError(f"Cannot write to {path}: {error.strerror}.") from error
        try:
            folder._take_up(_read_record(path, command), resume)
            ranks.barrier()  # every process has read the record before the first one rewrites it
            yield folder
        except UserError:
            if is_new and ranks.rank() == 0 and not folder._holds_work():
                lock.release()
                folder._remove()
            raise
        finally:
            lock.release()

    def _holds_work(self) -> bool:
        return any(
            (self.path / name).exists()
            for name in (CHECKPOINT, WEIGHTS, *(f"{trial}/{CHECKPOINT}" for trial in TRIALS))
        )

    def _take_up(self, record: dict[str, Any], resume: bool) -> None:
        if record.get("finished") or self._holds_work():
            if not resume:
                advice = "" if record.get("finished") else ", or add --resume to go on with it"
                raise UserError(f"{self.path} already holds a run. Name another folder with --out{advice}.")
            self.record = record

    def _remove(self) -> None:
        self._remove_trials()
        for name in (RECORD, METRICS, START_WEIGHTS, LOCK):
            (self.path / name).unlink(missing_ok=True)
        if not any(self.path.iterdir()):
            self.path.rmdir()

    def require_same(self, identity: dict[str, dict[str, Any]]) -> None:
        """Refuse to resume a run that was started with other values, naming them."""
        changes = [
            f"  {key}: was {self.record[section].get(key)}, is now {values.get(key)}"
            for section, values in identity.items()
            if self.record
            for key in self.record[section] | values
            if self.record[section].get(key) != values.get(key) and not key.startswith("engine.")
            if section != "settings" or key in self.record[section].keys() & values  # releases add and retire some
        ]
        if changes:
            advice = "Undo the change, or start a new run in another folder."
            raise UserError("\n".join([f"Cannot resume {self.path}, as it was started differently:", *changes, advice]))

    def begin(self, identity: dict[str, dict[str, Any]], device: torch.device, **notes: Any) -> None:
        """`identity` holds sections of plain values that a resumed run must repeat."""
        self.require_same(identity)
        if ranks.rank() == 0:
            remove_partials(self.path)
        self._write(
            {"version": RECORD_VERSION, **identity, **notes, "environment": _environment(device), "finished": False}
        )

    def finish(self, summary: dict[str, Any]) -> None:
        self._write(self.record | {"summary": summary, "finished": True})
        if ranks.rank() == 0:
            for name in (CHECKPOINT, START_WEIGHTS):
                (self.path / name).unlink(missing_ok=True)
            self._remove_trials()

    def _remove_trials(self) -> None:
        for folder in filter(Path.is_dir, map(self.path.joinpath, TRIALS)):
            remove_partials(folder)
            for name in (CHECKPOINT, METRICS):
                (folder / name).unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()

    def _write(self, record: dict[str, Any]) -> None:
        self.record = record
        if ranks.rank() == 0:
            write_json(self.path / RECORD, record)


def _read_record(folder: Path, command: str) -> dict[str, Any]:
    """Empty if there is none. Many programs write a run.json, so it must show that this very command wrote it."""
    if not (folder / RECORD).exists():
        return {}
    try:
        record = read_json(folder / RECORD)
        _, found = record["environment"]["tailwise"], int(record["version"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / RECORD} is not the record of a tailwise run. Name another folder.") from error
    require_version(folder / RECORD, found, RECORD_VERSION)
    if model := record.get("options", {}).get("model"):  # 0.1.0 kept its whole path
        record["options"]["model"] = model_title(model)
    if (owner := "bench" if "bench" in record else "fit") != command:
        raise UserError(f"{folder} holds a run of `tailwise {owner}`. Name another folder with --out.")
    return record


def _environment(device: torch.device) -> dict[str, Any]:
    return {
        "tailwise": VERSION,
        "python": platform.python_version(),
        **{package: version(package) for package in ("torch", "timm", "numpy", "pillow")},
        "system": platform.platform(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "threads": torch.get_num_threads(),
        "processes": ranks.count(),
    }

"""The rule for every file that a user asks for: replace only what tailwise wrote there, and nobody has changed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tailwise.core.errors import UserError
from tailwise.core.files import copy_beside, move_into_place, partial_path, read_json, write_json
from tailwise.core.run_files import REPORT, belongs_to_run

NOTE_VERSION = 1


@dataclass(frozen=True)
class Output:
    """Leave to write one file. `claim` gives it."""

    path: Path
    kind: str
    found: str | None  # the hash of what was there when it was claimed

    def write(self, content: bytes) -> None:
        with partial_path(self.path) as partial:
            partial.write_bytes(content)
            self.publish(partial)

    def publish(self, whole: Path) -> None:
        """Move a finished file from the same folder into place."""
        new = _hash(whole)

        def check_and_note() -> None:
            present, noted = _hash(self.path), _noted_hashes(self.path, self.kind)
            if present not in (None, self.found, *noted):
                raise UserError(
                    f"{self.path} was changed during this job, and is left as it is. "
                    f"The result is in {copy_beside(whole, self.path)}."
                )
            # The note comes first and allows both contents, so that a kill on either side of the move is harmless.
            hashes = [new, present] if present in noted else [new]
            write_json(hidden_beside(self.path), {"version": NOTE_VERSION, "kind": self.kind, "sha256": hashes})

        move_into_place(whole, self.path, before_each_try=check_and_note)


def claim(path: Path, kind: str, *, force: bool = False) -> Output:
    """Refuse a path where work could be lost, and create its folder. Call it before any long work.

    `kind` is the command that writes, such as "predict": one command's result is not replaced by another's.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a file name.")
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not an ordinary file.")
    if belongs_to_run(path) and (kind, path.name) != ("report", REPORT):
        raise UserError(f"{path} is one of the run's own files. Write to another file.")
    found, noted = _hash(path), _noted_hashes(path, kind)
    if not force and found not in (None, *noted):
        state = "was changed after" if noted else "exists, and nothing shows that"
        raise UserError(
            f"{path} {state} `tailwise {kind}` wrote it. To keep it, move it or write to another file. "
            "To replace it, add --force (in Python, force=True)."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create the folder {path.parent}: {error.strerror}.") from None
    return Output(path, kind, found)


def hidden_beside(path: Path, ending: str = "") -> Path:
    """The output's note, or with `ending` one of its work files, under a name that no other program would choose."""
    return path.with_name(f".{path.name}.tailwise{ending}")


def _noted_hashes(path: Path, kind: str) -> list[str]:
    try:
        note = read_json(hidden_beside(path))
        return list(note["sha256"]) if (note["version"], note["kind"]) == (NOTE_VERSION, kind) else []
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return []


def _hash(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

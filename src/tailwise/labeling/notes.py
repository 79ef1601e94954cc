"""What the page remembers beside its table. No label depends on it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tailwise.core.files import read_json, write_json
from tailwise.core.outputs import hidden_beside
from tailwise.core.stored import reading, require_version

VERSION = 1


@dataclass(frozen=True)
class Notes:
    classes: list[str] = field(default_factory=list)  # in the order of their keys, with those that have no label yet
    renamed: dict[str, str] = field(default_factory=dict)  # a model may still know a class by its old name
    run: str = ""  # the folder of the last full fit, beside the table

    @classmethod
    def beside(cls, table: Path) -> "Notes":
        path = hidden_beside(table, "-page")
        if not (path.exists() and table.exists()):
            return cls()
        with reading(path, "Delete it: it holds no label."):
            stored = read_json(path)
            require_version(path, stored.pop("version"), VERSION)
            return cls(**stored)

    def save(self, table: Path) -> None:
        write_json(hidden_beside(table, "-page"), {"version": VERSION, **asdict(self)})

    def after_renaming(self, old: str, new: str) -> "Notes":
        classes = [name for name in self.classes if name != old] if new in self.classes else self.classes
        renamed = {before: new if now == old else now for before, now in self.renamed.items()} | {old: new}
        return replace(self, classes=[new if name == old else name for name in classes], renamed=renamed)

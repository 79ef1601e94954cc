"""A table as columns of text, whatever held it: a spreadsheet, JSON, Parquet or a DataFrame."""

import functools
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.data.headings import plain
from tailwise.data.limits import limit_rows
from tailwise.data.sheets import cell_text, read_text

SEVERAL = "\0several"  # stands for a list or a record; no cell can hold this text
FRAME = "the DataFrame"


@dataclass(frozen=True)
class Grid:
    source: str
    header: Sequence[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]  # the row that a spreadsheet shows

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, heading: str) -> int | None:
        """Case and spaces count only where they tell two headings apart."""
        exact = [at for at, cell in enumerate(self.header) if cell.strip() == heading]
        alike = [at for at, cell in enumerate(self.header) if plain(cell) == plain(heading)]
        return next(iter(exact or alike), None)

    def column(self, heading: str) -> Sequence[str]:
        """Blank if there is none."""
        at = self.place(heading)
        return [""] * len(self) if at is None else self.columns[at]

    def has(self, *headings: str) -> bool:
        return all(self.place(heading) is not None for heading in headings)

    def take(self, rows: Sequence[int]) -> "Grid":
        columns = [[column[row] for row in rows] for column in self.columns]
        return Grid(self.source, self.header, columns, [self.lines[row] for row in rows])

    def where(self, row: int) -> str:
        return f"{self.source} row {self.lines[row]}"


def is_frame(source: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported it
    return pandas is not None and isinstance(source, pandas.DataFrame)


def frame_grid(frame: Any) -> Grid:
    limit_rows(len(frame), FRAME)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [values.astype(object).where(values.notna(), None).tolist() for _, values in frame.items()]
    return Grid(FRAME, list(map(str, frame.columns)), list(map(_texts, columns)), range(1, len(frame) + 1))


def json_grid(path: Path) -> Grid:
    """JSON Lines, or one list of such records."""
    text = read_text(path)
    is_list = text.lstrip().startswith("[")
    numbered = (
        [(1, text)] if is_list else [item for item in enumerate(re.split("\r\n?|\n", text), 1) if item[1].strip()]
    )
    limit_rows(len(numbered), path)
    records = []
    for line, part in numbered:
        try:
            records.append(json.loads(part))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is neither JSON Lines nor a JSON list, from row {line} ({error}).") from None
    records, lines = (records[0], range(1, len(records[0]) + 1)) if is_list else (records, [n for n, _ in numbered])
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise UserError(f'{path} row {line} is not a record, such as {{"path": "1.jpg", "label": "fox"}}.')
    header = list(dict.fromkeys(key for record in records for key in record))
    if not header:
        raise UserError(f"{path} is empty.")
    return Grid(str(path), header, [_texts([record.get(key) for record in records]) for key in header], lines)


def parquet_grid(path: Path, file: Any, names: Sequence[str]) -> Grid:
    """Hugging Face stores classes as numbers, with the names in the metadata and -1 for none."""
    count, schema = file.metadata.num_rows, file.schema_arrow
    features = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features", {})

    def column(name: str) -> list[str]:
        if schema.field(name).type.num_fields:
            return [SEVERAL] * count  # not loaded: embeddings or pixels can be most of the file
        values = file.read([name])[0].to_pylist()
        if classes := features.get(name, {}).get("names"):
            by_number = {-1: None, **dict(enumerate(classes))}
            values = [by_number.get(value, value) for value in values]
        return list(map(functools.lru_cache(2**16, typed=True)(cell_text), values))

    return Grid(str(path), names, list(map(column, names)), range(1, count + 1))


def _texts(values: Sequence[object]) -> list[str]:
    return list(map(_text, values))


def _text(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) <= 1:
        return _text(value[0]) if value else ""
    return SEVERAL if isinstance(value, list | tuple | dict | np.ndarray) else cell_text(value)

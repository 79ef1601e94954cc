"""A finished table of predictions, written again in the form that the user's next tool reads."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.origins import Files
from tailwise.data.sheets import written_rows

SUFFIXES = {"csv": ".csv", "parquet": ".parquet", "timelapse": ".json", "label-studio": ".json"}
_EMPTY_CLASSES = ("empty", "blank")  # Timelapse knows an empty frame by its lack of detections
_ROW_GROUP = 2**16  # rows that are in memory at once


def choose_format(out: Path, wanted: str | None) -> str:
    if wanted is None and out.suffix.lower() == ".json":
        raise UserError(f"Say which JSON {out} is: --format timelapse, or --format label-studio.")
    chosen = wanted or ("parquet" if out.suffix.lower() == ".parquet" else "csv")
    if chosen not in SUFFIXES:
        raise UserError(f"--format must be one of {', '.join(SUFFIXES)}, not {chosen!r}.")
    return chosen


def ranked_columns(top: int) -> list[tuple[str, str]]:
    """The headings of the likeliest classes and their confidences."""
    return [("label", "confidence"), *((f"label_{rank}", f"confidence_{rank}") for rank in range(2, top + 1))]


@dataclass(frozen=True)
class Conversion:
    format: str
    catalog: Catalog
    classes: Sequence[str]
    top: int
    model: str  # its name, for the tools that show one

    def __post_init__(self) -> None:
        if SUFFIXES[self.format] == ".json" and not all(isinstance(origin, Files) for origin in self.catalog.origins):
            raise UserError(f"--format {self.format} points to image files, and these are in memory or in Parquet.")

    def write(self, table: Path, out: Path) -> None:
        rows = written_rows(table)
        if self.format == "parquet":
            self._parquet(rows, out)
            return
        with out.open("w", encoding="utf-8", newline="\n") as file:
            (self._timelapse if self.format == "timelapse" else self._label_studio)(rows, file, out.parent)

    def _ranked(self, row: dict[str, str]) -> list[tuple[str, float]]:
        return [(row[label], float(row[confidence])) for label, confidence in ranked_columns(self.top)]

    def _parquet(self, rows: Iterator[dict[str, str]], out: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        types = {confidence: pa.float64() for _, confidence in ranked_columns(self.top)}
        types |= dict.fromkeys(("unfamiliar", "accepted"), pa.bool_())

        def next_group() -> Any:
            group = [row for _, row in zip(range(_ROW_GROUP), rows, strict=False)]
            columns = {
                name: pa.array([row[name] or None for row in group], pa.string()) for name in next(iter(group), ())
            }
            return pa.table({name: cells.cast(types.get(name, pa.string())) for name, cells in columns.items()})

        group = next_group()
        with pq.ParquetWriter(out, group.schema) as writer:
            while len(group):
                writer.write_table(group)
                group = next_group()

    def _timelapse(self, rows: Iterable[dict[str, str]], file: TextIO, _: Path) -> None:
        """MegaDetector's results format 1.4. With no boxes, one detection covers the frame."""
        numbers = {name: str(number) for number, name in enumerate(self.classes)}
        root = self._image_folder()

        def entry(address: str, row: dict[str, str]) -> dict[str, Any]:
            name = Path(os.path.relpath(address, root)).as_posix()
            if row["error"]:
                return {"file": name, "failure": row["error"], "detections": None}
            ranked = [[numbers[label], confidence] for label, confidence in self._ranked(row)]
            detection = {"category": "1", "conf": 1.0, "bbox": [0.0, 0.0, 1.0, 1.0], "classifications": ranked}
            return {"file": name, "detections": [] if row["label"].lower() in _EMPTY_CLASSES else [detection]}

        head = {
            "info": {"format_version": "1.4", "classifier": self.model},
            "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
            "classification_categories": {number: name for name, number in numbers.items()},
        }
        file.write(json.dumps(head).removesuffix("}") + ', "images": ')
        _write_list(file, (entry(address, row) for address, row in _each_image_once(self.catalog, rows)))
        file.write("}\n")

    def _label_studio(self, rows: Iterable[dict[str, str]], file: TextIO, folder: Path) -> None:
        """The names `image` and `choice` are those of Label Studio's template for image classification."""
        root = self._image_folder()
        with suppress(ValueError):  # the output is on another drive
            root = os.path.commonpath([folder.resolve(), root])

        def task(address: str, row: dict[str, str]) -> dict[str, Any]:
            link = "/data/local-files/?d=" + quote(os.fsencode(Path(os.path.relpath(address, root)).as_posix()))
            others = {name: cell for name, cell in row.items() if name not in ("image", "label", "confidence")}
            result = {
                "from_name": "choice",
                "to_name": "image",
                "type": "choices",
                "value": {"choices": [row["label"]]},
            }
            guesses = [{"model_version": self.model, "score": float(row["confidence"] or 0), "result": [result]}]
            return {"data": {"image": link, **others}, "predictions": [] if row["error"] else guesses}

        _write_list(file, (task(address, row) for address, row in _each_image_once(self.catalog, rows)))
        file.write("\n")
        log.info("Start Label Studio with LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT=%s", root)

    def _image_folder(self) -> str:
        """The folder that was given, or that a table's paths start from, widened to hold every image."""
        roots = {origin.root for origin in set(self.catalog.origins) if isinstance(origin, Files)}
        folders = {os.path.dirname(_address(self.catalog, row)) for row in range(len(self.catalog))}  # noqa: PTH120
        common = os.path.commonpath(folders)
        holding = [root for root in roots if Path(common).is_relative_to(root)]
        return holding[0] if len(roots) == 1 and holding else common


def _each_image_once(catalog: Catalog, rows: Iterable[dict[str, str]]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each image's address and first row. A table may list an image several times."""
    seen = set()
    for number, row in enumerate(rows):
        if (address := _address(catalog, number)) not in seen:
            seen.add(address)
            yield address, row


def _address(catalog: Catalog, row: int) -> str:
    return os.path.normpath(catalog.address(row) or "")


def _write_list(file: TextIO, items: Iterable[object]) -> None:
    """One item a line, so that the list is never in memory."""
    file.write("[")
    for number, item in enumerate(items):
        file.write(("," if number else "") + "\n" + json.dumps(item))
    file.write("\n]")

"""The trained model, as `fit` and `load` return it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from tailwise.api.audit import audit_images
from tailwise.api.count import count_images
from tailwise.api.evaluate import evaluate_images
from tailwise.api.export import export_run
from tailwise.api.predict import Prior, predict_probabilities, predict_table
from tailwise.api.suggest import suggest_images
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.files import user_path
from tailwise.core.progress import log
from tailwise.core.settings import deadline_of
from tailwise.data.reading import ColumnNames, ImageFolder, with_options
from tailwise.data.types import Images, Labeled
from tailwise.report.findings import stated_figures, write_report
from tailwise.runs.saved import SavedRun, open_run

if TYPE_CHECKING:
    import pandas


class Model:
    """A trained classifier with its run folder.

    A `source` is a folder, a table, a DataFrame, a torch Dataset, one file, or a list of paths, Pillow images or
    arrays. For a table, `images` is the folder that its images are in, and `columns` gives the heading of each role,
    as in `fit`.
    A method that writes a file replaces only its own earlier, unchanged result, unless it is given `force=True`.

    Attributes:
        classes_: The class names, sorted.
        run: The run folder.
    """

    def __init__(self, saved: SavedRun) -> None:
        self.saved, self.run = saved, saved.path
        self.classes_ = np.array(saved.predictor.classes, dtype=object)

    def __repr__(self) -> str:
        return f"<tailwise.Model of {len(self.classes_)} classes, in {self.run}>"

    def predict(
        self,
        source: Images,
        prior: Prior = "balanced",
        *,
        images: ImageFolder = None,
        columns: ColumnNames = None,
        thorough: bool = False,
    ) -> np.ndarray:
        """The class name of each image. The arguments are those of `predict_proba`."""
        chances = self.predict_proba(source, prior, images=images, columns=columns, thorough=thorough)
        return self.classes_[chances.argmax(1)]

    def predict_proba(
        self,
        source: Images,
        prior: Prior = "balanced",
        *,
        images: ImageFolder = None,
        columns: ColumnNames = None,
        thorough: bool = False,
    ) -> np.ndarray:
        """Calibrated probabilities, with a row for each image and a column for each of `classes_`.

        Args:
            source: A folder's images come in the order of their paths.
            prior: "balanced" for equal classes, "pool" for these images' own estimated mix, or a share for each class.
            thorough: Send every image through the whole model, and not only those that its small network is unsure of.
        """
        return predict_probabilities(self._saved(thorough), with_options(source, images, columns), prior)

    def predict_to_csv(
        self,
        source: Images,
        out: str | Path,
        prior: Prior = "balanced",
        *,
        images: ImageFolder = None,
        columns: ColumnNames = None,
        audit: "Labeled | None" = None,
        precision: float | None = None,
        top: int = 1,
        format: str | None = None,
        sort_into: str | Path | None = None,
        thorough: bool = False,
        strict: bool = False,
        force: bool = False,
    ) -> None:
        """Write a row for each file, unreadable ones too, with flat memory. An interrupted job carries on.

        Args:
            out: The file. Its paths start from its own folder, and it keeps the other columns of a table.
            prior: As in `predict_proba`.
            audit: A filled-in table from `audit` for these images. The confidences are then measured on it.
            precision: Adds the column `accepted`, true for predictions of which this share should be right.
            top: How many of the likeliest classes to give.
            format: "csv", "parquet", "timelapse" or "label-studio". The first two follow from `out`.
            sort_into: A folder to fill with links to the images, by class, with the unsure ones apart.
            thorough: As in `predict_proba`.
            strict: Stop at an unreadable image.
        """
        predict_table(
            self._saved(thorough),
            with_options(source, images, columns),
            user_path(out),
            prior,
            audit=audit,
            precision=precision,
            top=top,
            format=format,
            sort_into=_path(sort_into),
            strict=strict,
            force=force,
        )

    def audit(
        self,
        source: Images,
        n: int = 200,
        out: str | Path | None = None,
        *,
        images: ImageFolder = None,
        columns: ColumnNames = None,
        seed: int = 0,
        force: bool = False,
    ) -> "pandas.DataFrame":
        """A random sample to label. With its labels, the figures for these images hold whatever the model's faults.

        Args:
            n: How many images to draw.
            out: A CSV file to write as well. Filled in, it serves `evaluate`, `count` and `predict_to_csv`.
            seed: Another seed draws another sample. Several audits of one set can be given together.
        """
        inputs = with_options(source, images, columns)
        return audit_images(self.saved, inputs, n, _path(out), seed=seed, force=force).frame()

    def evaluate(self, labeled: Labeled, *, images: ImageFolder = None, columns: ColumnNames = None) -> dict[str, Any]:
        """The scores that `tailwise eval --json` prints.

        Args:
            labeled: Class folders or label tables. Classes are matched by name, and one that the model lacks counts as
                missed. Images that trained the model are left out. An audit scores the set that it was drawn from.
        """
        return evaluate_images(self.saved, with_options(labeled, images, columns))

    def count(
        self,
        source: Images,
        by: str | Sequence[str] | None = None,
        out: str | Path | None = None,
        *,
        images: ImageFolder = None,
        columns: ColumnNames = None,
        unit: str = "image",
        time_limit: str | float | None = None,
        audit: "Labeled | None" = None,
        force: bool = False,
    ) -> "pandas.DataFrame":
        """Each class's share of the images, corrected for the model's errors, with 95% intervals.

        Args:
            by: One key or several to count apart: "folder", "folder:DEPTH", "day", "month", "year" or a table's column.
            out: A CSV file to write as well.
            unit: "burst" counts each burst of frames once.
            time_limit: Seconds, or text such as "1m". A random sample is counted, and the intervals allow for it.
            audit: A filled-in table from `audit` for these images, which the counts then rest on.
        """
        inputs = with_options(source, images, columns)
        deadline = deadline_of(time_limit)
        return count_images(
            self.saved, inputs, by, _path(out), unit=unit, audit=audit, deadline=deadline, force=force
        ).frame()

    def suggest(
        self,
        pool: Images,
        n: int = 100,
        out: str | Path | None = None,
        *,
        images: ImageFolder = None,
        columns: ColumnNames = None,
        force: bool = False,
    ) -> "pandas.DataFrame":
        """The images most worth labeling next.

        Args:
            pool: The images to choose from.
            n: How many.
            out: A CSV file to write as well. With its labels filled in, `fit` reads it.
        """
        return suggest_images(self.saved, with_options(pool, images, columns), n, _path(out), force=force).frame()

    @overload
    def report(self, *, json: Literal[False] = False, force: bool = False) -> Path: ...

    @overload
    def report(self, *, json: Literal[True]) -> dict[str, Any]: ...

    def report(self, *, json: bool = False, force: bool = False) -> Path | dict[str, Any]:
        """Write the run's report.html again and return its path, or with `json` return what the fit states."""
        return stated_figures(self.run) if json else write_report(self.run, force=force)

    def export(self, out: str | Path, *, force: bool = False) -> Path:
        """Write the model to the ONNX file `out`, and check the file against the model."""
        return export_run(self.saved, user_path(out), force=force)

    def _saved(self, thorough: bool) -> SavedRun:
        return replace(self.saved, predictor=self.saved.predictor.thorough()) if thorough else self.saved


def _path(written: str | Path | None) -> Path | None:
    return None if written is None else user_path(written)


def load(run: str | Path, device: str = "auto") -> Model:
    """Open a saved model. Nothing in the folder is executed, and the network is not used.

    Args:
        run: The folder that `fit` wrote, or one with just its model.json and model.safetensors.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
    """
    saved = open_run(user_path(run), ranks.join(pick_device(device)))
    if saved.predictor.collapse:
        log.warning("%s", saved.predictor.collapse)
    return Model(saved)

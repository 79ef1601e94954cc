"""The trained model, as `fit` and `load` return it."""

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
from tailwise.data.types import Images, Labeled
from tailwise.report.findings import stated_figures, write_report
from tailwise.runs.saved import SavedRun, open_run

if TYPE_CHECKING:
    import pandas


class Model:
    """A trained classifier with its run folder.

    Wherever a method takes `images`, that is a folder, a table, one file, or a list of paths, Pillow images or arrays.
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

    def predict(self, images: Images, prior: Prior = "balanced") -> np.ndarray:
        """The class name of each image. The arguments are those of `predict_proba`."""
        return self.classes_[self.predict_proba(images, prior).argmax(1)]

    def predict_proba(self, images: Images, prior: Prior = "balanced") -> np.ndarray:
        """Calibrated probabilities, with a row for each image and a column for each of `classes_`.

        Args:
            images: A folder's images come in the order of their paths.
            prior: "balanced" for equal classes, "pool" for these images' own estimated mix, or a share for each class.
        """
        return predict_probabilities(self.saved, images, prior)

    def predict_to_csv(
        self,
        images: Images,
        out: str | Path,
        prior: Prior = "balanced",
        *,
        audit: "Labeled | None" = None,
        precision: float | None = None,
        strict: bool = False,
        force: bool = False,
    ) -> None:
        """Write a row for each file, unreadable ones too, with flat memory. An interrupted job carries on.

        Args:
            out: The CSV file.
            prior: As in `predict_proba`.
            audit: A filled-in table from `audit` for these images. The confidences are then measured on it.
            precision: Adds the column `accepted`, true for predictions of which this share should be right.
            strict: Stop at an unreadable image.
        """
        predict_table(
            self.saved, images, user_path(out), prior, audit=audit, precision=precision, strict=strict, force=force
        )

    def audit(
        self, images: Images, n: int = 200, out: str | Path | None = None, *, seed: int = 0, force: bool = False
    ) -> "pandas.DataFrame":
        """A random sample to label. With its labels, the figures for these images hold whatever the model's faults.

        Args:
            n: How many images to draw.
            out: A CSV file to write as well. Filled in, it serves `evaluate`, `count` and `predict_to_csv`.
            seed: Another seed draws another sample. Several audits of one set can be given together.
        """
        return audit_images(
            self.saved, images, n, None if out is None else user_path(out), seed=seed, force=force
        ).frame()

    def evaluate(self, labeled: Labeled) -> dict[str, Any]:
        """The scores that `tailwise eval --json` prints.

        Args:
            labeled: Class folders or label tables. Classes are matched by name, and one that the model lacks counts as
                missed. Images that trained the model are left out. An audit scores the set that it was drawn from.
        """
        return evaluate_images(self.saved, labeled)

    def count(
        self,
        images: Images,
        by: str | None = None,
        out: str | Path | None = None,
        *,
        audit: "Labeled | None" = None,
        force: bool = False,
    ) -> "pandas.DataFrame":
        """Each class's share of the images, corrected for the model's errors, with 95% intervals.

        Args:
            by: "folder" counts each subfolder apart, and "group" each group of a table.
            out: A CSV file to write as well.
            audit: A filled-in table from `audit` for these images, which the counts then rest on.
        """
        return count_images(
            self.saved, images, by, None if out is None else user_path(out), audit=audit, force=force
        ).frame()

    def suggest(
        self, pool: Images, n: int = 100, out: str | Path | None = None, *, force: bool = False
    ) -> "pandas.DataFrame":
        """The images most worth labeling next.

        Args:
            pool: The images to choose from.
            n: How many.
            out: A CSV file to write as well. With its labels filled in, `fit` reads it.
        """
        return suggest_images(self.saved, pool, n, None if out is None else user_path(out), force=force).frame()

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


def load(run: str | Path, device: str = "auto") -> Model:
    """Open a saved model. Nothing in the folder is executed, and the network is not used.

    Args:
        run: The folder that `fit` wrote, or one with just its model.json and model.safetensors.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
    """
    return Model(open_run(user_path(run), ranks.join(pick_device(device))))

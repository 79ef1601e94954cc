"""The trained model, as `fit` and `load` return it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailwise.api.count import count
from tailwise.api.evaluate import evaluate
from tailwise.api.export import export
from tailwise.api.predict import Prior, predict_to_csv, probabilities
from tailwise.api.suggest import suggest
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.files import user_path
from tailwise.inference.classifier import Classifier
from tailwise.report.findings import write_report

if TYPE_CHECKING:
    import pandas


class Model:
    """`images` is a folder, a table, one file, or a list of paths, Pillow images or arrays.

    A method that writes a file replaces only its own earlier, unchanged result, unless it is given `force=True`.
    """

    def __init__(self, classifier: Classifier, run: Path) -> None:
        self.classifier, self.run = classifier, run
        self.classes_ = np.array(classifier.classes, dtype=object)

    def __repr__(self) -> str:
        return f"<tailwise.Model of {len(self.classes_)} classes, in {self.run}>"

    def predict(self, images: Any, prior: Prior = "balanced") -> np.ndarray:
        """The class name of each image. A folder's images come in the order of their paths."""
        return self.classes_[self.predict_proba(images, prior).argmax(1)]

    def predict_proba(self, images: Any, prior: Prior = "balanced") -> np.ndarray:
        """Probabilities in the order of `classes_`: for equal classes, for the images' own mix, or for given shares."""
        return probabilities(self.classifier, self.run, images, prior)

    def predict_to_csv(
        self, images: Any, out: str | Path, prior: Prior = "balanced", *, strict: bool = False, force: bool = False
    ) -> None:
        """One row for each file, unreadable ones too, with flat memory."""
        predict_to_csv(self.classifier, self.run, images, user_path(out), prior, strict=strict, force=force)

    def evaluate(self, labeled: Any) -> dict[str, Any]:
        """Scores on labeled images. Classes are matched by name; one that the model lacks counts as missed."""
        return evaluate(self.classifier, labeled, self.run)

    def count(
        self, images: Any, by: str | None = None, out: str | Path | None = None, *, force: bool = False
    ) -> "pandas.DataFrame":
        """Each class's share of the images, corrected for the model's errors, with 95% intervals."""
        return count(
            self.classifier, self.run, images, by, None if out is None else user_path(out), force=force
        ).frame()

    def suggest(
        self, pool: Any, n: int = 100, out: str | Path | None = None, *, force: bool = False
    ) -> "pandas.DataFrame":
        """The images most worth labeling next."""
        return suggest(self.classifier, self.run, pool, n, None if out is None else user_path(out), force=force).frame()

    def report(self, *, force: bool = False) -> Path:
        return write_report(self.run, force=force)

    def export(self, out: str | Path, *, force: bool = False) -> Path:
        """Write the model as ONNX, and check the file against the model."""
        return export(self.classifier, self.run, user_path(out), force=force)


def load(run: str | Path, device: str = "auto") -> Model:
    """Open the model in a run folder. Nothing in the folder is executed, and the network is not used."""
    run = user_path(run)
    return Model(Classifier.load(run, ranks.join(pick_device(device))), run)

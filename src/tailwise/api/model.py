"""The trained model, as `fit` and `load` return it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailwise.analysis.metrics import scores
from tailwise.api import answers
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.errors import UserError
from tailwise.core.progress import log, progress
from tailwise.data.labels import some
from tailwise.data.listing import list_labeled
from tailwise.inference.classifier import Classifier

if TYPE_CHECKING:
    import pandas

Prior = str | Mapping[str, float]


class Model:
    """`images` is a folder, a table, one file, or a list of paths, Pillow images or arrays."""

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
        return answers.probabilities(self.classifier, self.run, images, prior)

    def predict_to_csv(self, images: Any, out: str | Path, prior: str = "balanced") -> None:
        """One row for each file, unreadable ones too, with flat memory."""
        answers.predict_to_csv(self.classifier, self.run, images, Path(out), prior)

    def evaluate(self, labeled: Any) -> dict[str, Any]:
        """Scores on labeled images. Classes are matched by name; one that the model lacks counts as missed."""
        catalog = list_labeled(labeled)
        catalog = catalog.take(np.array([bool(label) for label in catalog.labels], bool))
        known = self.classifier.classes
        unknown = sorted(set(catalog.labels) - set(known))
        if len(unknown) == len(set(catalog.labels)):
            raise UserError(f"None of these labels ({some(unknown)}) is a class of the model ({some(known)}).")
        index = {name: number for number, name in enumerate(known + unknown)}
        labels = np.array([index[label] for label in catalog.labels])
        predictions, errors = np.zeros(len(catalog), np.int64), []
        with progress("Scoring", len(catalog)) as bar:
            for scored in self.classifier.scores(catalog):
                predictions[scored.rows] = scored.logits.argmax(1)
                errors += scored.errors
                bar.update(len(scored.rows))
        unreadable = {catalog.where(row): error for row, error in enumerate(errors) if error}
        readable = np.array([not error for error in errors])
        if not readable.any():
            raise UserError(f"None of the images can be read. The first is {catalog.where(0)}: {errors[0]}.")
        if unreadable:
            log.warning("Left out %d unreadable images: %s", len(unreadable), some(list(unreadable)))
        result = scores(labels[readable], predictions[readable], known + unknown)
        absent = [name for name in known if not result["per_class"][name]["support"]]
        return result | {"absent_classes": absent, "unknown_classes": unknown, "unreadable": unreadable}

    def count(self, images: Any, by: str | None = None, out: str | Path | None = None) -> "pandas.DataFrame":
        """Each class's share of the images, corrected for the model's errors, with 95% intervals."""
        return answers.count(self.classifier, self.run, images, by, None if out is None else Path(out))

    def suggest(self, pool: Any, n: int = 100, out: str | Path | None = None) -> "pandas.DataFrame":
        """The images most worth labeling next."""
        return answers.suggest(self.classifier, self.run, pool, n, None if out is None else Path(out))

    def report(self) -> Path:
        return answers.write_report(self.run)

    def export(self, out: str | Path) -> Path:
        """Write the model as ONNX, and check the file against the model."""
        return answers.export(self.classifier, self.run, Path(out))


def load(run: str | Path, device: str = "auto") -> Model:
    """Open the model in a run folder. Nothing in the folder is executed, and the network is not used."""
    run = Path(run).expanduser()
    return Model(Classifier.load(run, ranks.join(pick_device(device))), run)

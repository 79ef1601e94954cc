"""Image classifiers from a few imbalanced labels and a large unlabeled pool."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailwise.core import VERSION

if TYPE_CHECKING:  # for editors
    from tailwise import bench
    from tailwise.api.check import check
    from tailwise.api.estimator import TailwiseClassifier
    from tailwise.api.fit import fit
    from tailwise.api.label import label
    from tailwise.api.model import Model, load
    from tailwise.api.suggest import suggest
    from tailwise.core.errors import UserError

__version__ = VERSION

# Imported on first use, so that `tailwise --help` does not wait for torch.
_HOMES = {
    "fit": "tailwise.api.fit",
    "load": "tailwise.api.model",
    "Model": "tailwise.api.model",
    "check": "tailwise.api.check",
    "label": "tailwise.api.label",
    "suggest": "tailwise.api.suggest",
    "TailwiseClassifier": "tailwise.api.estimator",
    "UserError": "tailwise.core.errors",
}
__all__ = ["Model", "TailwiseClassifier", "UserError", "bench", "check", "fit", "label", "load", "suggest"]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "bench":
        return import_module("tailwise.bench")
    if name not in _HOMES:
        raise AttributeError(f"module 'tailwise' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

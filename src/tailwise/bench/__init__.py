"""The paper's experiments: its cells and recipes, many runs, and their tables and figures."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from tailwise.bench.experiment import run
    from tailwise.bench.runs import Runs, load

RUNS = Path("bench-runs")

# Imported on first use, so that listing cells and making tables do not wait for torch.
_HOMES = {"run": "experiment", "load": "runs", "Runs": "runs"}
__all__ = ["Runs", "load", "run"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

"""Training curves from a run's metrics log, as points ready for an SVG."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

MAX_CURVES = 24
MAX_POINTS = 200


def curves_of(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    series: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for entry in history:
        for name, value in entry.items():
            if name not in ("step", "stage", "seconds") and _is_number(value):
                series[name].append((entry["step"], value))
    return [_curve(name, np.array(points)) for name, points in series.items() if len(points) > 1][:MAX_CURVES]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _curve(name: str, points: np.ndarray) -> dict[str, Any]:
    shown = np.array([part.mean(axis=0) for part in np.array_split(points, min(len(points), MAX_POINTS))])
    low, high = shown.min(axis=0), shown.max(axis=0)
    scaled = np.divide(shown - low, high - low, out=np.full(shown.shape, 0.5), where=high > low)
    return {
        "name": name.replace("_", " "),
        "points": " ".join(f"{100 * x:.1f},{100 * (1 - y):.1f}" for x, y in scaled),
        "steps": [int(points[:, 0].min()), int(points[:, 0].max())],
        "range": [f"{low[1]:.3g}", f"{high[1]:.3g}"],
        "last": f"{points[-1, 1]:.3g}",
    }

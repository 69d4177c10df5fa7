"""Arrays cut down to what a plot needs, as strict JSON."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from codes_core.data.dataset import Split
from codes_core.evaluation.errors import Means
from codes_core.evaluation.predictions import Chunk
from codes_core.evaluation.uncertainty import spread
from codes_core.model import Model

BAND_PERCENTS = (0.5, 5, 25, 50, 75, 95, 99.5)
_MOST_TIMES = 200
_MOST_CURVE_POINTS = 50
_EXAMPLE_QUANTITIES = 5
_HEATMAP_BINS = 100


def rounded(values: ArrayLike) -> list[Any]:
    """To four digits, with None for what is not finite."""
    array = np.asarray(values, dtype=float)
    if array.ndim > 1:
        return [rounded(row) for row in array]
    return [float(f"{x:.4g}") if abs(x) < 1e308 else None for x in array.tolist()]


def spaced(count: int, most: int) -> np.ndarray:
    """Up to `most` indices below `count`, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def plotted_times(count: int) -> np.ndarray:
    """The time indices at which every series over time is given."""
    return spaced(count, _MOST_TIMES)


def over_time(values: np.ndarray) -> list[Any]:
    return rounded(values[plotted_times(len(values))])


def bands(values: np.ndarray) -> dict[str, Any]:
    """Of (n, T, Q) values, over trajectories and quantities."""
    by_time = np.moveaxis(values, 1, 0)[plotted_times(values.shape[1])]
    by_time = by_time.reshape(len(by_time), -1)
    with np.errstate(invalid="ignore"):
        found = np.percentile(by_time, BAND_PERCENTS, axis=1)
    return {"mean": rounded(by_time.mean(axis=1, dtype=float)), "percentiles": rounded(found)}


def histogram(values: np.ndarray, width: float = 0.05) -> dict[str, Any] | None:
    """Counts of log10 of the values that are neither zero nor infinite."""
    numbers = np.floor(np.log10(values[(values > 0) & np.isfinite(values)]) / width).astype(int)
    if not numbers.size:
        return None
    first = int(numbers.min())
    return {"start": first * width, "width": width, "counts": np.bincount(numbers - first).tolist()}


def heatmap(x: np.ndarray, y: np.ndarray) -> dict[str, Any] | None:
    """Counts by y, then x, from 0 to each 99.9th percentile. The last bins take what is above."""
    tops = [float(np.percentile(values, 99.9)) for values in (x, y)]
    if not all(0 < top < math.inf for top in tops):
        return None
    column, row = (
        np.minimum(values.ravel() / top * _HEATMAP_BINS, _HEATMAP_BINS - 1).astype(int)
        for values, top in zip((x, y), tops, strict=True)
    )
    counts = np.bincount(row * _HEATMAP_BINS + column, minlength=_HEATMAP_BINS**2)
    return {"tops": tops, "counts": counts.reshape(_HEATMAP_BINS, -1).tolist()}


def training(model: Model) -> dict[str, Any]:
    curve = model.history.get("curve", [])
    points = [curve[i] for i in spaced(len(curve), _MOST_CURVE_POINTS)]
    keys = ("step", "epoch", "seconds", "train_mlae", "mlae", "mae")
    return {
        "seed": model.seeds[0],
        "steps": model.history.get("steps"),
        "seconds": model.history.get("seconds"),
        "curve": {key: rounded([point[key] for point in points]) for key in keys},
    }


@torch.inference_mode()
def example(
    model: Model, split: Split, times: np.ndarray, errors: Means, interval: int | None = None
) -> dict[str, Any]:
    """A few quantities of the trajectory of median error, as errors measure them (log10)."""
    index = int(np.argsort(errors.by_trajectory)[len(split) // 2])
    chunk = Chunk(model, split[index : index + 1], times, interval)
    moving = np.flatnonzero(np.logical_not(model.transforms.static))
    columns = moving[spaced(len(moving), _EXAMPLE_QUANTITIES)] if len(moving) else np.array([0])
    series = {
        "truth": chunk.truth.measured.cpu().numpy(),
        "predicted": chunk.truth.measure(chunk.predicted).cpu().numpy(),
    }
    if chunk.answers is not None:
        series["spread"] = spread(chunk.truth.measure(chunk.answers))
    return {"labels": [model.labels[j] for j in columns]} | {
        name: [over_time(values[0, :, j]) for j in columns] for name, values in series.items()
    }

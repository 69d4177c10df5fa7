"""Errors against true trajectories. LAE is |log10 prediction - log10 truth|, per element."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from codes_core.data.dataset import Split
from codes_core.errors import Diverged
from codes_core.model import ROWS_PER_CALL, Model

ROLLOUT_INTERVAL = 10
Metrics = dict[str, float | None]


def finite(value: float | np.floating) -> float | None:
    """A metric that is not defined is missing, never NaN."""
    return float(value) if math.isfinite(value) else None


def _predictions(
    model: Model, split: Split, times: np.ndarray, interval: int | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Predicted and true trajectories in chunks, restarting every `interval` time indices."""
    last = len(times) - 1
    interval = min(interval or last, last)
    rows = ROWS_PER_CALL if model.device.type == "cpu" else 64 * ROWS_PER_CALL
    chunk = max(1, 2 * rows // interval)
    for first in range(0, len(split), chunk):
        part = split[first : first + chunk]
        truth, params = _truth(model, part), model.tensor(part.params)
        state, pieces = truth[:, 0], []
        for start in range(0, last, interval):
            # The row at a restart belongs to the segment that reached it.
            wanted = times[start + (start > 0) : start + interval + 1]
            pieces.append(model.unroll(state, model.tensor(wanted - times[start]), params))
            state = pieces[-1][:, -1]
        yield torch.cat(pieces, dim=1), truth


def _log_error(model: Model, predicted: Tensor, truth: Tensor) -> Tensor:
    measure = model.network.codec.states.measure
    return (measure(predicted) - measure(truth)).abs()


def _truth(model: Model, split: Split) -> Tensor:
    return model.tensor(split.states).clamp_min(model.network.codec.states.floor)


@torch.inference_mode()
def log_errors(
    model: Model, split: Split, times: np.ndarray, interval: int | None = None
) -> np.ndarray:
    """LAE as (N, T, Q): in one shot from row 0, or iterating every `interval` time indices."""
    errors, done = np.empty(split.states.shape, np.float32), 0
    for predicted, truth in _predictions(model, split, times, interval):
        errors[done : done + len(truth)] = _log_error(model, predicted, truth).float().cpu().numpy()
        done += len(truth)
    return errors


@torch.inference_mode()
def mean_errors(model: Model, split: Split, times: np.ndarray) -> tuple[float, float]:
    """The mLAE, and the mean absolute error in linear units."""
    log_sum = linear_sum = 0.0
    for predicted, truth in _predictions(model, split, times, None):
        log_sum += float(_log_error(model, predicted, truth).sum())
        linear_sum += float((predicted - truth).abs().sum())
    return log_sum / split.states.size, linear_sum / split.states.size


def copy_error(model: Model, split: Split) -> float:
    """The mLAE of handing back the first state at every time: what a model has to beat."""
    total = 0.0
    for first in range(0, len(split), 256):
        truth = _truth(model, split[first : first + 256])
        total += float(_log_error(model, truth[:, :1], truth).sum())
    return total / split.states.size


def error_metrics(
    model: Model, split: Split, times: np.ndarray, interval: int = ROLLOUT_INTERVAL
) -> Metrics:
    errors = log_errors(model, split, times)
    mlae = errors.mean(dtype=np.float64)
    if not np.isfinite(mlae):
        raise Diverged("its predictions are not finite")
    temperature = model.about.temperature
    metrics: Metrics = {
        "mlae": float(mlae),
        "lae100": float(errors.max()),
        "temperature_lae": None
        if temperature is None
        else float(errors[..., model.labels.index(temperature)].mean(dtype=np.float64)),
        "lae99": float(np.percentile(errors, 99, overwrite_input=True)),
        "mlae_copy": copy_error(model, split),
    }
    del errors
    try:
        rollout = log_errors(model, split, times, interval).mean(dtype=np.float64)
    except Diverged:
        return metrics | {"mlae_iterative": None}
    return metrics | {"mlae_iterative": finite(rollout)}

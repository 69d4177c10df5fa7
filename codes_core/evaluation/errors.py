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
    codec = model.network.codec
    ours, true = codec.states.measure(predicted), codec.states.measure(truth)
    if codec.relative_floor is not None:
        floor = codec.abundance_floor(truth)
        ours, true = torch.maximum(ours, floor), torch.maximum(true, floor)
    return (ours - true).abs()


def _weighted_sum(model: Model, errors: Tensor) -> float:
    by_quantity, weights = errors.sum(dim=(0, 1)), model.transforms.weights
    return float(by_quantity.sum() if weights is None else by_quantity @ model.tensor(weights))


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
def mean_errors(
    model: Model, split: Split, times: np.ndarray, interval: int | None = None
) -> tuple[float, float]:
    """The mLAE, and the mean absolute error in linear units."""
    log_sum = linear_sum = 0.0
    for predicted, truth in _predictions(model, split, times, interval):
        log_sum += _weighted_sum(model, _log_error(model, predicted, truth))
        linear_sum += float((predicted - truth).abs().sum())
    return log_sum / split.states.size, linear_sum / split.states.size


def copy_error(model: Model, split: Split) -> float:
    """The mLAE of handing back the first state at every time: what a model has to beat."""
    total = 0.0
    for first in range(0, len(split), 256):
        truth = _truth(model, split[first : first + 256])
        total += _weighted_sum(model, _log_error(model, truth[:, :1], truth))
    return total / split.states.size


def error_metrics(
    model: Model, split: Split, times: np.ndarray, interval: int = ROLLOUT_INTERVAL
) -> Metrics:
    errors, weights = log_errors(model, split, times), model.transforms.weights
    by_quantity = errors.mean(axis=(0, 1), dtype=np.float64)
    if not np.isfinite(by_quantity).all():
        raise Diverged("its predictions are not finite")
    worst, temperature = errors.max(axis=(0, 1)), model.about.temperature
    metrics: Metrics = {
        "mlae": float(np.average(by_quantity, weights=weights)),
        "lae99": _percentile(errors, 99, weights),
        "lae100": float((worst if weights is None else worst[np.array(weights) > 0]).max()),
        "temperature_lae": None
        if temperature is None
        else float(by_quantity[model.labels.index(temperature)]),
        "mlae_copy": copy_error(model, split),
    }
    del errors
    try:
        rollout, _ = mean_errors(model, split, times, interval)
    except Diverged:
        return metrics | {"mlae_iterative": None}
    return metrics | {"mlae_iterative": finite(rollout)}


def _percentile(errors: np.ndarray, percent: float, weights: list[float] | None) -> float:
    if weights is None:
        return float(np.percentile(errors, percent, overwrite_input=True))
    spread = np.broadcast_to(weights, errors.shape).ravel()
    return float(np.percentile(errors.ravel(), percent, weights=spread, method="inverted_cdf"))

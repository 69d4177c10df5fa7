"""Seconds per predicted row."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from codes_core.data.dataset import Split
from codes_core.model import Model
from codes_core.surrogates.base import Surrogate
from codes_core.training.batches import Resident, ordered_batches

LATENCY_ROWS = 4096
_REPEATS = 5
_SHORTEST_MEASUREMENT = 0.03  # seconds; a fast network is repeated until this has passed


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _durations(call: Callable[[], object], device: torch.device, at_least: float) -> list[float]:
    call()  # warms up caches and kernels
    durations: list[float] = []
    while len(durations) < _REPEATS or sum(durations) < at_least:
        synchronise(device)
        start = time.perf_counter()
        call()
        synchronise(device)
        durations.append(time.perf_counter() - start)
    return durations


@torch.inference_mode()
def row_latency(model: Model, split: Split, times: np.ndarray) -> float:
    """As a simulation calls it: 4,096 independent rows, in physical units on both sides.

    Other work can only add to a duration, so the shortest of the repeats counts.
    """
    rng = np.random.default_rng(0)
    rows = rng.integers(len(split), size=LATENCY_ROWS)
    state, params = model.tensor(split.states[rows, 0]), model.tensor(split.params[rows])
    dt = model.tensor(rng.choice(times[1:] - times[0], size=LATENCY_ROWS))
    durations = _durations(
        lambda: model.step(state, dt, params), model.device, _SHORTEST_MEASUREMENT
    )
    return min(durations) / LATENCY_ROWS


def batch_call(network: Surrogate) -> Callable[..., Tensor]:
    """The forward pass that takes a training batch's state, tau and parameters."""
    return network.trajectory if network.trains_on_trajectories else network


@torch.inference_mode()
def inference_times(model: Model, split: Split, times: np.ndarray) -> list[float]:
    """As the paper times it: five forward passes over a whole split in training batches.

    The copy to the device counts; batching and transforms do not.
    """
    network, device = model.network, model.device
    calls = [batch_call(member) for member in model.networks()]
    batches = [
        [tensor.cpu() for tensor in (batch.state, batch.tau, batch.params)]
        for batch in ordered_batches(network, Resident.of(split, times, network.codec))
    ]

    def forward() -> None:
        for batch in batches:
            inputs = [tensor.to(device) for tensor in batch]
            for call in calls:
                call(*inputs)

    return _durations(forward, device, 0)


def trajectory_latency(model: Model, split: Split, times: np.ndarray) -> float:
    """The mean of `inference_times`, per row."""
    return statistics.mean(inference_times(model, split, times)) / (len(split) * len(times))

"""What a model costs in time and memory."""

from __future__ import annotations

import contextlib
import itertools
import os
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from codes_core.data.dataset import Split
from codes_core.errors import Diverged
from codes_core.evaluation import TIMED_ROWS
from codes_core.evaluation.latency import batch_call, inference_times, row_latency
from codes_core.evaluation.predictions import sample
from codes_core.model import Model
from codes_core.surrogates.batches import Resident, ordered_batches

_MIB = 2**20
_TIME_KEYS = ("inference_time_us_mean", "inference_time_us_std", "inference_time_us_per_prediction")


def measure_cost(model: Model, split: Split, times: np.ndarray) -> dict[str, Any]:
    """The device should be idle. A large split is timed on a sample, and that time is scaled up."""
    timed = sample(split, max(TIMED_ROWS, batch_rows(model, times)))
    cost: dict[str, Any] = dict.fromkeys([*_TIME_KEYS, "latency", "memory_mib"])
    with contextlib.suppress(Diverged):
        scale = 1e6 * len(split) / len(timed)
        repeats = [scale * seconds for seconds in inference_times(model, timed, times)]
        mean = statistics.mean(repeats)
        figures = (mean, statistics.pstdev(repeats), mean / (len(split) * len(times)))
        cost |= zip(_TIME_KEYS, figures, strict=True)
        cost["latency"] = row_latency(model, split, times)
        cost["memory_mib"] = _memory(model, split, times)
    return cost | {"device": model.device.type, "parameter_count": model.parameter_count}


def batch_rows(model: Model, times: np.ndarray) -> int:
    """The (trajectory, time) pairs in a training batch."""
    return model.config.batch_size * (len(times) if model.network.trains_on_trajectories else 1)


def _memory(model: Model, split: Split, times: np.ndarray) -> dict[str, float]:
    """The rise in peak allocation for the weights, and for each kind of pass on one batch."""
    network, enough = model.network, batch_rows(model, times) // len(times) + 1
    batch = next(ordered_batches(network, Resident.of(split[:enough], times, network.codec)))
    outputs: list[torch.Tensor] = []

    def forward() -> None:
        calls = map(batch_call, model.networks())
        outputs[:] = [call(batch.state, batch.tau, batch.params) for call in calls]

    def backward() -> None:
        total = torch.stack([output.sum() for output in outputs]).sum()
        torch.autograd.grad(total, list(model.parameters()), allow_unused=True)

    sizes = {"weights": sum(t.nbytes for t in (*model.parameters(), *model.buffers()))}
    with torch.enable_grad():
        sizes["forward"] = _peak_rise(forward, model.device)
        sizes["backward"] = _peak_rise(backward, model.device)
    outputs.clear()
    with torch.no_grad():
        sizes["forward_no_grad"] = _peak_rise(forward, model.device)
    return {name: size / _MIB for name, size in sizes.items()}


def _peak_rise(call: Callable[[], None], device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    # The CPU allocator keeps no peak, but it tells the profiler of every block.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs each start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = (event.nbytes() for event in events if event.name() == "[memory]")
    return max(itertools.accumulate(changes, initial=0))

"""A model's predictions beside the truth, a chunk of trajectories at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from codes_core.data.dataset import Split
from codes_core.model import ROWS_PER_CALL, Model


class Truth:
    """True states (..., Q), and the measure of a prediction's distance from them."""

    def __init__(self, model: Model, states: np.ndarray) -> None:
        self._codec = codec = model.network.codec
        self.states = model.tensor(states).clamp_min_(codec.states.floor)
        self._floor = None if codec.relative_floor is None else codec.abundance_floor(self.states)
        self.measured = self.measure(self.states)

    def measure(self, states: Tensor) -> Tensor:
        return self._codec.states.measure(states, self._floor)

    def log_error(self, predicted: Tensor) -> np.ndarray:
        return (self.measure(predicted) - self.measured).abs_().cpu().numpy()


class Chunk:
    """Trajectories predicted from row 0, restarting every `interval` time indices if given."""

    def __init__(
        self, model: Model, split: Split, times: np.ndarray, interval: int | None = None
    ) -> None:
        self.truth = Truth(model, split.states)
        self.first = self.truth.states[:, :1]
        self.answers: Tensor | None = None  # each member's, of an ensemble in one shot
        state, params = self.first[:, 0], model.tensor(split.params)
        elapsed = split.elapsed(times)
        if interval is None and len(model.members) > 1:
            self.answers = member_answers(model, state, elapsed, params)
            if elapsed.max() <= model.longest_step:
                self.predicted = model.combine(self.first, self.answers)
                return
        last, pieces = len(times) - 1, []
        for start in range(0, last, interval or last):
            # The row at a restart belongs to the segment that reached it.
            wanted = elapsed[..., start + (start > 0) : start + (interval or last) + 1]
            pieces.append(
                model.unroll(state, model.tensor(wanted - elapsed[..., start, None]), params)
            )
            state = pieces[-1][:, -1]
        self.predicted = torch.cat(pieces, dim=1) if len(pieces) > 1 else pieces[0]

    @cached_property
    def errors(self) -> np.ndarray:
        """LAE as (n, T, Q)."""
        return self.truth.log_error(self.predicted)


class Reader(Protocol):
    def add(self, chunk: Chunk) -> None: ...


def member_answers(model: Model, state: Tensor, elapsed: np.ndarray, params: Tensor) -> Tensor:
    dts = model.tensor(elapsed)
    return torch.stack([network.unroll(state, dts, params) for network in model.networks()])


def chunks(
    model: Model, split: Split, times: np.ndarray, interval: int | None = None
) -> Iterator[Chunk]:
    rows = ROWS_PER_CALL if model.device.type == "cpu" else 64 * ROWS_PER_CALL
    per_call = min(interval or len(times), len(times) - 1)
    size = max(1, min(2 * rows // per_call, 8 * rows // len(times)))
    for first in range(0, len(split), size):
        yield Chunk(model, split[first : first + size], times, interval)


@torch.inference_mode()
def feed(
    model: Model, split: Split, times: np.ndarray, *readers: Reader, interval: int | None = None
) -> None:
    """Predict the split once, for all the readers."""
    for chunk in chunks(model, split, times, interval):
        for reader in readers:
            reader.add(chunk)


def sample(split: Split, rows: int) -> Split:
    """Evenly spaced trajectories, of about so many rows at most."""
    return split[:: math.ceil(len(split) * split.states.shape[1] / rows)]

"""A trained surrogate, or an ensemble of them, called in physical units."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from codes_core.data.dataset import Description
from codes_core.data.transforms import Transforms
from codes_core.errors import InputError, OutOfRangeWarning
from codes_core.surrogates.base import Surrogate
from codes_core.surrogates.config import Config
from codes_core.surrogates.registry import architecture_name, surrogate_class
from codes_core.surrogates.size import check_size

MAX_SUB_STEPS = 1000
ROWS_PER_CALL = 4096  # keeps a network's activations in the processor's cache
_SPAN_TOLERANCE = 1.01  # a step of t_last is a little longer than the trained t_last - t_0


class Model(nn.Module):
    """One network per seed, with the transforms, names and units of their dataset."""

    def __init__(
        self,
        architecture: str,
        config: Config,
        transforms: Transforms,
        about: Description,
        seeds: Sequence[int],
    ) -> None:
        super().__init__()
        self.architecture = architecture_name(architecture)
        self.config = config
        self.transforms = transforms
        self.about = about
        self.seeds = list(seeds)
        self.history: dict[str, Any] = {}
        check_size(self.architecture, config, transforms)
        self.members = nn.ModuleList(self._initialise(seed) for seed in seeds)
        self.eval()

    def _initialise(self, seed: int) -> Surrogate:
        with torch.random.fork_rng(devices=[]):  # torch's layers draw from the global generator
            torch.default_generator.manual_seed(seed)
            return surrogate_class(self.architecture)(self.config, self.transforms)

    def networks(self) -> Iterator[Surrogate]:
        return cast(Iterator[Surrogate], iter(self.members))

    @property
    def network(self) -> Surrogate:
        return next(self.networks())

    @property
    def device(self) -> torch.device:
        return self.network.codec.static.device

    @property
    def labels(self) -> list[str]:
        return self.about.labels

    @property
    def parameter_names(self) -> list[str]:
        return self.about.parameter_names

    @property
    def time_unit(self) -> str | None:
        return self.about.time_unit

    @property
    def max_dt(self) -> float:
        """The longest step that the model was trained on."""
        return self.transforms.clock.span

    @property
    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.parameters())

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.device)

    def step(self, state: Tensor, dt: Tensor, params: Tensor) -> Tensor:
        """`predict` on float64 tensors, without its checks."""
        return self._mean(state, lambda network: network.step(state, dt, params))

    def unroll(self, state: Tensor, dts: Tensor, params: Tensor) -> Tensor:
        """Each of N states after each of T rising time steps, as (N, T, Q)."""
        return self._mean(state[:, None], lambda network: network.unroll(state, dts, params))

    def _mean(self, before: Tensor, call: Callable[[Surrogate], Tensor]) -> Tensor:
        if len(self.members) == 1:
            return call(self.network)
        return self.combine(before, torch.stack([call(member) for member in self.networks()]))

    def combine(self, before: Tensor, answers: Tensor) -> Tensor:
        """One prediction from the members' own, which are stacked along the first axis."""
        states = self.network.codec.states
        mean = states.unmeasure(states.measure(answers).mean(dim=0))
        # Where all agree, as at dt = 0, the way through the logarithm must not round the answer.
        mean = torch.where((answers == answers[0]).all(dim=0), answers[0], mean)
        rows = (tensor.flatten(0, -2) for tensor in (before.expand_as(mean), mean))
        return self.network.conserve(*rows).view_as(mean)

    @torch.inference_mode()
    def predict(
        self, state: ArrayLike, dt: ArrayLike, params: ArrayLike | None = None
    ) -> np.ndarray:
        """Advance states (N, Q) by `dt`, a scalar or (N,), under parameters (N, P).

        Values are physical and linear, and `dt` is in `time_unit`. A step past `max_dt` is covered
        in equal sub-steps, with an `OutOfRangeWarning`. One state (Q,) gives one state.
        """
        states, dts, parameters = self._rows(state, dt, params)
        counts = self._sub_steps(dts)
        result = np.empty_like(states)
        for start in range(0, len(states), ROWS_PER_CALL):
            rows = slice(start, start + ROWS_PER_CALL)
            n = counts[rows]
            x, h, p = (self.tensor(a) for a in (states[rows], dts[rows] / n, parameters[rows]))
            x = self.step(x, h, p)
            for done in range(1, int(n.max())):
                left = torch.as_tensor(n > done, device=self.device)
                x[left] = self.step(x[left], h[left], p[left])
            result[rows] = x.cpu().numpy()
        return result.reshape(np.shape(state))

    def check_inputs(self, states: np.ndarray, params: np.ndarray) -> None:
        self.transforms.states.check(states, self.labels, "state")
        self.transforms.params.check(params, self.parameter_names, "params")
        for j in np.flatnonzero(
            np.array(self.transforms.params.log10, bool) & (params <= 0).any(axis=0)
        ):
            name = self.parameter_names[j]
            raise InputError(f"'{name}' must be positive: the model takes its logarithm", "params")

    def _rows(
        self, state: ArrayLike, dt: ArrayLike, params: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        states = _columns(state, self.labels, "state")
        if params is None and self.parameter_names:
            raise InputError(f"this model needs {', '.join(self.parameter_names)}", "params")
        parameters = _columns([] if params is None else params, self.parameter_names, "params")
        dts = np.atleast_1d(np.asarray(dt, dtype=np.float64))
        n = len(states)
        for name, values, ndim in (("dt", dts, 1), ("params", parameters, 2)):
            if values.ndim != ndim or len(values) not in (1, n):
                raise InputError(f"shape {values.shape} does not fit {n} states", name)
        if not (np.isfinite(dts) & (dts >= 0)).all():
            raise InputError("must be finite and not negative", "dt")
        self.check_inputs(states, parameters)
        shape = (n, len(self.parameter_names))
        return states, np.broadcast_to(dts, n), np.broadcast_to(parameters, shape)

    def _sub_steps(self, dts: np.ndarray) -> np.ndarray:
        counts = np.ceil(dts / (self.max_dt * _SPAN_TOLERANCE)).clip(min=1)
        most = counts.max(initial=1)
        if most > 1:
            report = (
                f"{dts.max():g} is outside the trained range, 0 to {self.max_dt:g} "
                f"{self.time_unit or 'time units'}"
            )
            if most > MAX_SUB_STEPS:
                raise InputError(f"{report}, by more than {MAX_SUB_STEPS} times", "dt")
            message = f"dt = {report}; it is covered in {most:.0f} sub-steps"
            warnings.warn(message, OutOfRangeWarning, stacklevel=4)
        return counts


def _columns(values: ArrayLike, names: list[str], field: str) -> np.ndarray:
    array = np.atleast_2d(np.ascontiguousarray(values, dtype=np.float64))
    if array.ndim != 2 or array.shape[1] != len(names):
        expected = f"(N, {len(names)}): {', '.join(names)}" if names else "none"
        raise InputError(f"got shape {np.shape(values)}, but the model takes {expected}", field)
    return array

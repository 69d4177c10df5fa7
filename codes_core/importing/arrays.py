"""NumPy and HDF5 arrays under any names. One in a `.npy` file has that file's name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from codes_core.data.hdf5 import as_strings
from codes_core.errors import InputError
from codes_core.importing.found import Found, as_pairs
from codes_core.importing.hints import Hints, find, only

_NAMES = {
    "time": r"t|ts|times?|time_?steps|t_?grid",
    "dt": r"dts?",
    "parameters": r"p|params?|parameters?",
    "labels": r"labels|species(_names)?|names|columns|quantities",
    "parameter_names": r"param(eter)?_names",
    "time_unit": r"time_units?",
    "later": r"(next|new)(_?states?)?|states?_(next|new|after)|after|[xy]_next",
}


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or h5py.is_hdf5(path)


def _load(path: Path) -> dict[str, Any]:
    if not h5py.is_hdf5(path):
        loaded = np.load(path, mmap_mode="r")
        return {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    with h5py.File(path, "r", locking=False) as file:
        found = {name: np.asarray(value) for name, value in file.attrs.items()}

        def take(name: str, node: Any) -> None:
            found.update({f"{name}/{key}": np.asarray(x) for key, x in node.attrs.items()})
            if isinstance(node, h5py.Dataset):
                found[name] = np.asarray(node[()])

        file.visititems(take)
        return found


class _Arrays:
    """Each is handed out once."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.left: dict[str, np.ndarray] = {}
        for path in paths:
            if twice := self.left.keys() & (loaded := _load(path)).keys():
                raise InputError(f"several files hold {min(twice)!r}; join them first")
            self.left |= loaded
        self.listing = ", ".join(f"{name} {array.shape}" for name, array in self.left.items())

    def take(self, role: str, typed: str | None = None) -> np.ndarray | None:
        usual = [x for x in self.left if re.fullmatch(_NAMES[role], x.split("/")[-1], re.I)]
        usual = [x for x in usual if x.split("/")[-1] != "T"]  # that is a temperature
        name = find(typed, self.left, role) if typed else only(usual, f"the {role}", role)
        return None if name is None else self.left.pop(name)

    def strings(self, role: str) -> list[str]:
        return [] if (array := self.take(role)) is None else as_strings(array)

    def with_axes(self, count: int) -> list[str]:
        return [name for name, x in self.left.items() if x.ndim == count and x.dtype.kind in "fiu"]

    def lacks(self, what: str, option: str) -> InputError:
        return InputError(f"there is no array of {what} among {self.listing}; give --{option}")


def read_arrays(paths: Sequence[Path], hints: Hints) -> Found:
    arrays = _Arrays(paths)
    labels, names = hints.labels or arrays.strings("labels"), arrays.strings("parameter_names")
    unit = " ".join(arrays.strings("time_unit")) or None
    params = arrays.take("parameters", (hints.parameters and hints.parameters[0]) or None)
    after = arrays.take("later")
    clock = arrays.take("time", hints.time) if after is None else arrays.take("dt", hints.dt)
    if clock is None:
        raise arrays.lacks(*(("times", "time") if after is None else ("steps", "dt")))
    axes = 3 if after is None else 2
    name = find(hints.states, arrays.left, "states") if hints.states else None
    if name := name or only(arrays.with_axes(axes), "the states", "states"):
        states = arrays.left.pop(name)
    elif (apart := arrays.with_axes(2)) and len({arrays.left[x].shape for x in apart}) == 1:
        states = np.stack([arrays.left.pop(x) for x in apart], axis=-1)  # one for each quantity
        labels = hints.labels or [x.split("/")[-1] for x in apart]
    else:
        raise arrays.lacks("states (N, T, Q)", "states")
    if states.ndim != axes or (
        after is not None and (after.shape, clock.shape) != (states.shape, states.shape[:1])
    ):
        raise InputError(f"the shapes do not fit (N, T, Q), nor pairs of (N, Q): {arrays.listing}")
    states, times = (states, clock) if after is None else as_pairs(states, clock, after)
    n, t, q = states.shape
    if times.shape not in ((t,), (n, t)):
        raise InputError(
            f"times of shape {times.shape} do not fit states (N, T, Q) = {states.shape}"
        )
    if params is None:
        # Leaving parameters out would fit different trajectories to the same inputs.
        for name in arrays.with_axes(2) if hints.parameters is None else ():
            if len(arrays.left[name]) == n:
                raise InputError(
                    f"is {name} the parameters? Give --parameters {name}, or --parameters none"
                )
        params = np.zeros((n, 0))
    if params.ndim not in (1, 2) or len(params) != n:
        raise InputError(f"parameters of shape {params.shape} do not fit {n} trajectories")
    params = params[:, None] if params.ndim == 1 else params
    names = names or [f"p{i}" for i in range(params.shape[1])]
    return Found(states, times, params, labels or [f"q{i}" for i in range(q)], names, unit)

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

    def __init__(self, paths: Sequence[Path], ignored: list[str]) -> None:
        self.left: dict[str, np.ndarray] = {}
        for path in paths:
            if twice := self.left.keys() & (loaded := _load(path)).keys():
                raise InputError(f"several files hold {min(twice)!r}; join them first")
            self.left |= loaded
        self.listing = ", ".join(f"{name} {array.shape}" for name, array in self.left.items())
        for name in ignored:
            del self.left[find(name, self.left, "ignore")]

    def take(self, role: str, typed: str | None = None) -> np.ndarray | None:
        usual = [x for x in self.left if re.fullmatch(_NAMES[role], x.split("/")[-1], re.I)]
        usual = [
            x for x in usual if x.split("/")[-1] not in ("T", "P")
        ]  # a temperature, a pressure
        name = find(typed, self.left, role) if typed else only(usual, f"the {role}", role)
        return None if name is None else self.left.pop(name)

    def strings(self, role: str) -> list[str]:
        return [] if (array := self.take(role)) is None else as_strings(array)

    def with_axes(self, count: int) -> list[str]:
        return [name for name, x in self.left.items() if x.ndim == count and x.dtype.kind in "fiu"]

    def lacks(self, what: str, option: str) -> InputError:
        return InputError(f"there is no array of {what} among {self.listing}; give --{option}")


def read_arrays(paths: Sequence[Path], hints: Hints) -> Found:
    arrays = _Arrays(paths, hints.ignore or [])
    labels, unit = arrays.strings("labels"), " ".join(arrays.strings("time_unit")) or None
    params, names = _parameters(arrays, hints)
    if (after := arrays.take("later")) is None:
        if (times := arrays.take("time", hints.time)) is None:
            raise arrays.lacks("times", "time")
        states, labels = _states(arrays, hints, 3, labels)
    else:
        if (dt := arrays.take("dt", hints.dt)) is None:
            raise arrays.lacks("steps", "dt")
        before, labels = _states(arrays, hints, 2, labels)
        if (after.shape, dt.shape) != (before.shape, before.shape[:1]):
            raise InputError(f"pairs need two arrays (N, Q) and steps (N), not {arrays.listing}")
        states, times = as_pairs(before, dt, after)
    n, t, q = states.shape
    params = np.zeros((n, 0)) if params is None else params
    if times.shape not in ((t,), (n, t)) or params.ndim != 2 or len(params) != n:
        swapped = "; swap their last two axes" * (t != q and times.shape[-1:] == (q,))
        cause = f"states (N, T, Q) = {states.shape} do not fit the rest: {arrays.listing}"
        raise InputError(cause + swapped)
    # Leaving one out could fit different trajectories to the same inputs.
    for name in (x for x in arrays.with_axes(1) + arrays.with_axes(2) if len(arrays.left[x]) == n):
        raise InputError(f"{name} is not used; name it in --parameters or --ignore")
    return Found(states, times, params, labels or [f"q{i}" for i in range(q)], names, unit)


def _parameters(arrays: _Arrays, hints: Hints) -> tuple[np.ndarray | None, list[str]]:
    typed = [None] if hints.parameters is None else hints.parameters
    found = {x: array for x in typed if (array := arrays.take("parameters", x)) is not None}
    if not found:
        return None, []
    params = np.column_stack(list(found.values()))
    own = [name for name, array in found.items() if name and array.ndim == 1]
    numbered = own if len(own) == params.shape[1] else [f"p{i}" for i in range(params.shape[1])]
    return params, arrays.strings("parameter_names") or numbered


def _states(
    arrays: _Arrays, hints: Hints, axes: int, labels: list[str]
) -> tuple[np.ndarray, list[str]]:
    typed = hints.states and find(hints.states, arrays.left, "states")
    if (name := typed or only(arrays.with_axes(axes), "the states", "states")) in arrays.with_axes(
        axes
    ):
        return arrays.left.pop(str(name)), hints.labels or labels
    apart = {x.split("/")[-1]: x for x in arrays.with_axes(axes - 1)}  # one for each quantity
    if typed or len({arrays.left[x].shape for x in apart.values()}) != 1:
        raise arrays.lacks(f"states with {axes} axes", "states")
    labels = [find(x, apart, "labels") for x in hints.labels or apart]
    return np.stack([arrays.left.pop(apart[x]) for x in labels], axis=-1), labels

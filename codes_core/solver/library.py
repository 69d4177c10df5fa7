"""Calling a system's compiled solver from Python."""

from __future__ import annotations

import ctypes
import struct

import numpy as np

from codes_core.solver.compiler import load_library
from codes_core.solver.tolerances import Tolerances

_SETTINGS = struct.Struct("4N3d")  # `struct settings` in library.c.jinja


class Solver:
    def __init__(self, source: str) -> None:
        self._solve = load_library(source).solve
        self._solve.restype = ctypes.c_int64

    def __call__(
        self,
        states: np.ndarray,
        times: np.ndarray,
        params: np.ndarray,
        tolerances: Tolerances,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the states at the times as (N, T, Q), and each cell's status if any has failed.

        The arrays are float64: states (N, Q), times (N or 1, T) and params (N or 1, P). A failed
        cell's results are undefined.
        """
        (n, q), (time_rows, t), (parameter_rows, p) = states.shape, times.shape, params.shape
        out = np.empty((n + 1 + n // (t * q), t, q))  # the rows past the results hold the statuses
        # Bytes and a buffer reach C in a fraction of the time that NumPy takes to give a pointer.
        failures = self._solve(
            _SETTINGS.pack(n, t, t * (time_rows > 1), p * (parameter_rows > 1), *tolerances),
            states.tobytes(),
            times.tobytes(),
            params.tobytes(),
            ctypes.byref(ctypes.c_char.from_buffer(out)),  # type: ignore[arg-type]
        )
        if failures < 0:
            raise MemoryError("there is no memory for the solver's work")
        return out[:n], out[n:].ravel().view(np.uint8)[:n] if failures else None

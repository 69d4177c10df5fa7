"""Building an export's C with the machine's compiler, and calling it."""

from __future__ import annotations

import _ctypes
import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from codes_core.errors import ExportFailed
from codes_core.export.c.source import FLAGS, NATIVE


class Library:
    def __init__(self, library: ctypes.CDLL, name: str) -> None:
        self._assess = library[f"{name}_assess"]
        self._assess.argtypes = [ctypes.c_size_t, *[ctypes.c_void_p] * 5]

    def bound(self, *arrays: np.ndarray | None) -> Callable[[], int]:
        """A call on state, dt, params, trusted and uncertainty, which must outlive it."""
        pointers = [None if array is None else array.ctypes.data for array in arrays]
        return partial(self._assess, len(np.asarray(arrays[1])), *pointers, *[None] * (5 - len(arrays)))

    def __call__(self, *cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states, trusted or not, then their uncertainties and flags."""
        state, dt, params = (np.array(array, dtype=float, order="C") for array in cells)
        spare, trusted, uncertainty = state.copy(), np.zeros(len(dt), bool), np.zeros(len(dt))
        self.bound(spare, dt, params, trusted, uncertainty)()
        self.bound(state, dt, params)()
        return state, uncertainty, trusted


@contextmanager
def built(files: Mapping[str, bytes], name: str, flags: Sequence[str] = ()) -> Iterator[Library]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if shutil.which(compiler[0]) is None:
        raise ExportFailed(f"there is no C compiler {compiler[0]!r} here; install one, or set CC")
    native = NATIVE["x86" if platform.machine() == "x86_64" else "other"]
    with tempfile.TemporaryDirectory() as folder:
        for file in (f"{name}_model.c", f"{name}_model.h"):
            Path(folder, file).write_bytes(files[file])
        command = [*compiler, *FLAGS, *native, *flags, "-shared", f"{name}_model.c", "-omodel.so", "-lm"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ExportFailed(f"{compiler[0]} could not build it: {done.stderr[-2000:]}")
        library = ctypes.CDLL(str(Path(folder, "model.so")))
        try:
            yield Library(library, name)
        finally:
            if "-fopenmp" not in flags:  # idle threads would still be in its code
                _ctypes.dlclose(library._handle)

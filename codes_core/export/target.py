"""An export that has been written and can be run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Cells = tuple[np.ndarray, np.ndarray, np.ndarray]  # state, dt and params
Answer = tuple[np.ndarray, np.ndarray, np.ndarray]  # state, uncertainty and trusted


@dataclass(frozen=True)
class Target:
    files: dict[str, bytes]
    run: Callable[[Cells], Answer]
    bind: Callable[[Cells], Callable[[], object]]  # gives the call to time

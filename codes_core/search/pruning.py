"""When a trial is stopped early."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

HYPERBAND_FIRST_RUNG = 1 / 8  # of a trial's length
HYPERBAND_REDUCTION = 2


@dataclass(frozen=True)
class RuntimeLimit:
    """The paper's rule: prune a trial that is on course to take longer than `seconds`."""

    seconds: float

    @classmethod
    def after(cls, durations: Sequence[float], budget: int) -> RuntimeLimit | None:
        """From the durations of complete trials in their order, once there are enough."""
        needed = max(10, budget // 10)
        if len(durations) < needed:
            return None
        first = durations[:needed]
        return cls(statistics.mean(first) + statistics.pstdev(first))

    def objection(self, point: Mapping[str, Any], total_steps: int) -> str | None:
        """Why to prune at this point of a learning curve, if at all."""
        stretch = total_steps / point["step"]
        if point["epoch"] < max(10, int(0.02 * point["epoch"] * stretch)) or stretch <= 1:
            return None
        projected = point["seconds"] * stretch
        if projected <= self.seconds:
            return None
        return f"too slow: on course for {projected:.3g} s against a limit of {self.seconds:.3g} s"

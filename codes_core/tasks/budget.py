"""The arithmetic of a run's wall time."""

from __future__ import annotations

import math
from dataclasses import dataclass

_LONGEST_START_UP = 0.25  # as a share of the budget


@dataclass
class Budget:
    """In seconds. Shares are those of the time after `since`, when it was last extended."""

    total: float | None = None
    spent: float = 0.0
    since: float = 0.0

    def part(self, share: float) -> float:
        return math.inf if self.total is None else share * (self.total - self.since)

    def left(self, share: float = 1.0) -> float:
        """Return the time until this share is spent, which is negative afterwards."""
        return self.since + self.part(share) - self.spent

    def left_before(self, reserve: float, earliest: float) -> float:
        """Return the time until `reserve` is left, but at least until the share `earliest`."""
        return max(self.left() - reserve, self.left(earliest))

    def charge_start_up(self, seconds: float) -> None:
        """Count start-up, but never so much that no work is left."""
        self.spent += min(seconds, self.part(_LONGEST_START_UP))

    def extended(self, more: float | None) -> Budget:
        """Return the budget for a new round, which has no limit without `more`."""
        return Budget(more and self.spent + more, self.spent, since=self.spent)

    def progress(self, work_done: float) -> float:
        """Return the share that is over of a run that ends with its work or with its time."""
        return min(1, max(work_done, self.spent / (self.total or math.inf)))

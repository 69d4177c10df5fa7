"""An axis: its label and scale, and its limits and ticks, which are worked out once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from codes_core.report.text import short, tick

Span = tuple[float, float]
_MARGIN = 0.05


class Ticks(NamedTuple):
    limits: Span
    places: list[float]
    labels: list[str]


@dataclass(frozen=True, eq=False)
class Axis:
    """Panels of one sheet that are given the same axis share its range."""

    label: str
    log: bool = False
    limits: Span | None = None
    from_zero: bool = False
    decades: float = math.inf  # the most that a logarithmic axis shows below every series' peak
    names: Sequence[str] = ()  # of rows 0, 1, ..., from the top down
    whole: bool = False  # ticks at integers only
    tight: bool = False  # no margin

    def ticks(self, spans: Sequence[Span], most: int) -> Ticks:
        """For series that lie within these spans."""
        if self.names:
            rows = len(self.names)
            return Ticks((rows - 0.5, -0.5), list(range(rows)), [short(n) for n in self.names])
        low, high = self.limits or self._padded(spans or [(1.0, 1.0)])
        if self.log and high > 8 * low:
            places = _log_places(low, high, most)
        else:
            locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=self.whole)
            places = np.asarray(locator.tick_values(low, high)).tolist()
        slack = 0 if self.log else 1e-9 * (high - low)
        places = [place for place in places if low - slack <= place <= high + slack]
        digits = next(
            (n for n in range(3, 9) if len({tick(p, n) for p in places}) == len(places)), 9
        )
        return Ticks((low, high), places, [tick(place, digits) for place in places])

    def _padded(self, spans: Sequence[Span]) -> Span:
        lows, peaks = zip(*spans, strict=True)
        low, high = min(lows), max(peaks)
        if self.log:
            high = math.log10(high)
            low = max(math.log10(low), math.log10(min(peaks)) - self.decades)
        elif self.from_zero:
            low = 0.0
        margin = 0 if self.tight else _MARGIN * (high - low)
        if high - low <= 1e-6 * max(abs(high), self.log):
            margin = 0.3 if self.log else abs(high) / 10 or 1
        if self.log:
            return 10 ** (low - margin), 10 ** (high + margin)
        return 0.0 if self.from_zero else low - margin, high + margin


def _log_places(low: float, high: float, most: int) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    decades = math.log10(high / low)
    factors = next((f for f in ((1, 2, 5), (1, 3)) if len(f) * decades <= most), (1,))
    stride = next(n for n in (1, 2, 3, 5, 10, 20, 50, 100) if decades <= n * most)
    return [f * 10.0**e for e in range(first, last + 1) if e % stride == 0 for f in factors]

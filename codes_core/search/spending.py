"""Where more trials are worth their time: between architectures, and at all."""

from __future__ import annotations

import math
from collections.abc import Sequence

from codes_core.search.front import Bounds, Scored, log_point, pareto_front
from codes_core.search.hypervolume import Point, area

_FLOOR = 0.15  # of the leader's weight, so that an architecture that started badly can come back
_MARGIN = 0.3  # dex
STALL_GAIN = 0.01


def _corner(trials: Sequence[Scored], bounds: Bounds) -> Point:
    """Past the ends of the front, but within the user's bounds where any trial is."""
    points = [log_point(trial) for trial in pareto_front(trials)]
    corner = (points[-1][0] + _MARGIN, points[0][1] + _MARGIN)
    error, latency = (
        math.log10(bound or math.inf) for bound in (bounds.max_error, bounds.max_latency)
    )
    bounded = (min(corner[0], error), min(corner[1], latency))
    return bounded if area(points, bounded) else corner


def weights(fronts: Sequence[Sequence[Scored]], bounds: Bounds) -> list[float]:
    """Each architecture's claim on the workers, by what the joint front would lose without it."""
    everything = [trial for front in fronts for trial in front]
    if not everything:
        return [1.0] * len(fronts)
    corner = _corner(everything, bounds)
    whole = area(map(log_point, everything), corner)
    losses = [
        whole - area((log_point(t) for other in fronts if other is not own for t in other), corner)
        for own in fronts
    ]
    most = max(losses)
    return [max(_FLOOR, math.sqrt(max(loss, 0) / most)) if most > 0 else 1.0 for loss in losses]


def has_stalled(earlier: Sequence[Scored], now: Sequence[Scored]) -> bool:
    """Whether the log hypervolume of `now` is less than 1% above that of `earlier`."""
    if not earlier:
        return False
    corner = _corner(now, Bounds())
    before, after = (area(map(log_point, trials), corner) for trials in (earlier, now))
    return after < (1 + STALL_GAIN) * before

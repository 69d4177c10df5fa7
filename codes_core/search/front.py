"""Pareto fronts of error and latency, their knees and trade-offs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeVar

from pydantic import Field

from codes_core.schema import Latency, Record


class Scored(Protocol):
    @property
    def lae99(self) -> Any: ...
    @property
    def latency(self) -> Any: ...


# Half the latency is worth at most 7% more error, about the median of the paper's 16 choices.
_STEEPEST_TRADE = 0.1

T = TypeVar("T", bound=Scored)


class TradeOff(Record):
    """The chosen trial against the most accurate one, in per cent."""

    error_percent: float
    time_percent: float
    ratio: float


class Bounds(Record):
    """What a user needs of a model."""

    max_error: float | None = Field(None, gt=0, description="Of the validation LAE99")
    max_latency: Latency | None = Field(None, description="Seconds per row, or such as 2us")

    def __bool__(self) -> bool:
        return bool(self.max_error or self.max_latency)

    def excess(self, trial: Scored) -> float:
        """The product of the factors by which it misses them."""
        pairs = ((trial.lae99, self.max_error), (trial.latency, self.max_latency))
        return math.prod(max(1.0, value / bound) for value, bound in pairs if bound)

    def allow(self, trial: Scored) -> bool:
        return self.excess(trial) == 1


def log_point(trial: Scored) -> tuple[float, float]:
    return math.log10(max(trial.lae99, 1e-300)), math.log10(trial.latency)


def pareto_front(trials: Iterable[T]) -> list[T]:
    """The trials that no other beats in one objective and matches in the other, by rising error."""
    front: list[T] = []
    for trial in sorted(trials, key=lambda t: (t.lae99, t.latency)):
        last = front[-1] if front else None
        if (
            last is None
            or trial.latency < last.latency
            or (trial.lae99, trial.latency) == (last.lae99, last.latency)
        ):
            front.append(trial)
    return front


def knee(front: Sequence[T]) -> T:
    """Where the front, on log axes, gets steeper than the line between its ends.

    A change of units shifts log axes, which changes no slope. The slope is capped, so that a very
    fast and very poor model at one end cannot drag the knee toward itself. Where no point lies
    below the line, the most accurate one is taken.
    """
    (error_0, time_0), (error_1, time_1) = log_point(front[0]), log_point(front[-1])
    if time_0 == time_1:
        return front[0]
    slope = min((error_1 - error_0) / (time_0 - time_1), _STEEPEST_TRADE)

    def depth(trial: T) -> float:
        error, time = log_point(trial)
        return slope * (time_0 - time) - (error - error_0)

    deepest = max(front, key=depth)
    return deepest if depth(deepest) > 1e-12 else front[0]


def trade_off(best: Scored, chosen: Scored) -> TradeOff | None:
    if best.lae99 == chosen.lae99:
        return None
    error = 100 * (1 - best.lae99 / chosen.lae99)
    time = 100 * (best.latency / chosen.latency - 1)
    return TradeOff(error_percent=error, time_percent=time, ratio=time / error)


def mean_trade_off(figures: Sequence[TradeOff]) -> TradeOff | None:
    """Each column's mean, so the ratio is a mean of ratios."""
    if not figures:
        return None
    names = TradeOff.model_fields
    return TradeOff(**{n: sum(getattr(f, n) for f in figures) / len(figures) for n in names})

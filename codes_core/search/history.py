"""What a study knows of its trials, and the errors that their learning curves promise."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass, field

import numpy as np

from codes_core.search.genes import Genes

REMEMBERED = 120  # so that a decision costs the same however long the study is
_RUNNING = 16
_RIDGE = 1.0
_FIRST_DOUBT = 0.15


@dataclass(eq=False)
class Entry:
    """A trial. Errors and latencies are log10."""

    genes: np.ndarray
    features: np.ndarray
    curve: dict[float, float] = field(default_factory=dict)  # by share of the trial's length
    error: float | None = None  # of a trial that was trained to the end
    latency: float | None = None
    ended: bool = False
    failed: bool = False

    @property
    def is_scored(self) -> bool:
        return not self.failed and (self.error is not None or bool(self.curve))


def log(value: float) -> float:
    return math.log10(max(value, 1e-300))


def ranks(points: np.ndarray) -> np.ndarray:
    """Each point's Pareto rank: 0 on the front, 1 on the front of the rest, and so on."""
    result, fastest = np.zeros(len(points), int), list[float]()  # of each rank so far
    order = np.lexsort(points.T[::-1])
    for i, latency in zip(order.tolist(), points[order, 1].tolist(), strict=True):
        result[i] = rank = bisect.bisect_right(fastest, latency)
        fastest[rank : rank + 1] = [latency]
    return result


class History:
    def __init__(self, genes: Genes) -> None:
        self.genes = genes
        self.entries: dict[int, Entry] = {}
        self.count = 0  # of ended trials, the forgotten ones included
        self._gains: dict[float, tuple[np.ndarray, float, float]] = {}

    def add(self, number: int, genes: np.ndarray) -> Entry:
        self.entries[number] = entry = Entry(genes, self.genes.features(genes[None])[0])
        return entry

    def end(self, number: int) -> None:
        self.entries[number].ended = True
        self.count += 1
        self._gains.clear()
        if len(self.ended()) > REMEMBERED:
            self._forget_one()

    def _forget_one(self) -> None:
        """The oldest that is not among the best third, nor the worst in an objective."""
        complete = self.complete()
        kept = set()
        if complete:
            points = np.array([(e.error, e.latency) for e in complete])
            order = np.lexsort((-crowding(points), ranks(points)))[: REMEMBERED // 3]
            kept = {complete[i] for i in (*order, *points.argmax(0))}
        del self.entries[next(n for n, e in self.entries.items() if e.ended and e not in kept)]

    def ended(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.ended]

    def timed(self) -> list[Entry]:
        """Those with a latency, of which only the oldest running ones."""
        timed = [entry for entry in self.entries.values() if entry.latency is not None]
        return [e for e in timed if e.ended] + [e for e in timed if not e.ended][:_RUNNING]

    def complete(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.error is not None]

    def promise(self, entry: Entry, share: float | None = None) -> tuple[float, float]:
        """The error to expect at the end, from a curve's point at `share`, and its spread.

        How much is yet to be gained depends on the schedule, the rate and the size, so it is
        learnt from the complete trials. A slow start is then no disadvantage.
        """
        if share is None and entry.error is not None:
            return entry.error, 0.0
        share = share or max(entry.curve)
        if share not in self._gains:
            self._gains[share] = self._fit_gain(share, len(entry.features))
        weights, offset, doubt = self._gains[share]
        return entry.curve[share] + offset + entry.features @ weights, doubt

    def _fit_gain(self, share: float, columns: int) -> tuple[np.ndarray, float, float]:
        known = [entry for entry in self.complete() if share in entry.curve]
        if not known:
            return np.zeros(columns), 0.0, _FIRST_DOUBT
        x = np.array([entry.features for entry in known])
        y = np.array([entry.error - entry.curve[share] for entry in known])  # type: ignore[operator]
        centre = x.mean(0)
        x = x - centre
        solver = np.linalg.solve(x.T @ x + _RIDGE * np.eye(columns), x.T)
        weights = solver @ (y - y.mean())
        leverage = np.einsum("ij,ji->i", x, solver) + 1 / (len(y) + 1)
        missed = (y - y.mean() - x @ weights) / np.maximum(1 - leverage, 0.1)  # leaving each out
        doubt = math.sqrt((missed @ missed + _FIRST_DOUBT**2) / (len(y) + 1))
        return weights, y.mean() - centre @ weights, doubt


def crowding(points: np.ndarray) -> np.ndarray:
    """NSGA-II's distance of each point to its neighbours of the same rank."""
    rank, distances = ranks(points), np.full(len(points), np.inf)
    order = np.lexsort((points[:, 0], rank))
    inner = rank[order[:-2]] == rank[order[2:]]
    gaps = np.abs(points[order[2:]] - points[order[:-2]]).sum(1)
    distances[order[1:-1][inner]] = gaps[inner]
    return distances

"""What a study knows of its trials, and the errors that their learning curves promise."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codes_core.search.genes import Genes

REMEMBERED = 120  # so that a decision costs the same however long the study is
_RUNNING = 16
_RUNNING_PER_DECISION = 12
_RIDGE = 1.0
_FIRST_DOUBT = 0.15


@dataclass(eq=False)
class Entry:
    """A trial. Errors and latencies are log10."""

    params: dict[str, Any]
    genes: np.ndarray
    features: np.ndarray
    curve: dict[float, float] = field(default_factory=dict)  # by share of the trial's length
    error: float | None = None  # of a trial that was trained to the end
    latency: float | None = None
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
        self.running: dict[int, Entry] = {}
        self.ended: list[Entry] = []
        self.count = 0  # of ended trials, the forgotten ones included
        self._peers: dict[float, tuple[np.ndarray, np.ndarray, float]] = {}
        self._list_complete()

    def add(self, number: int, params: dict[str, Any]) -> Entry:
        genes = self.genes.encode(params)
        self.running[number] = entry = Entry(params, genes, self.genes.features(genes[None])[0])
        return entry

    def end(self, number: int) -> None:
        self.ended.append(entry := self.running.pop(number))
        self.count += 1
        if entry.error is not None:
            self._list_complete()
        if len(self.ended) > REMEMBERED:
            self.ended.remove(oldest := next(e for e in self.ended if e not in self._kept))
            if oldest.error is not None:
                self._list_complete()

    def _list_complete(self) -> None:
        """The best third of the memory is never forgotten, nor the worst in an objective."""
        self.complete = [entry for entry in self.ended if entry.error is not None]
        self.points = points = np.array([(e.error, e.latency) for e in self.complete])
        self._gains: dict[float, tuple[np.ndarray, float, float]] = {}
        self._kept = set()
        if self.complete:
            order = np.lexsort((-crowding(points), ranks(points)))[: REMEMBERED // 3]
            self._kept = {self.complete[i] for i in (*order, *points.argmax(0))}

    def timed(self) -> list[Entry]:
        """Return those with a latency, of which only the oldest running ones."""
        running = [entry for entry in self.running.values() if entry.latency is not None]
        return [entry for entry in self.ended if entry.latency is not None] + running[:_RUNNING]

    @property
    def stride(self) -> int:
        """How many decisions may share one look at the trials, of which most are still running."""
        return 1 + len(self.running) // _RUNNING_PER_DECISION

    def peers(self, entry: Entry, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the promises and latencies of the others that reached a rung, and their ranks."""
        points, rank, uses = self._peers.get(share, (np.empty(0), np.empty(0), math.inf))
        if uses >= self.stride:
            running = [other for other in self.running.values() if share in other.curve]
            others = self.ended + running[-REMEMBERED:]
            others = [e for e in others if share in e.curve and e.latency is not None]
            errors, _ = self.promises(others, share)
            points = np.column_stack([errors, [e.latency for e in others]])
            points = points[[other is not entry for other in others]]
            rank, uses = ranks(points), 0
        self._peers[share] = points, rank, uses + 1
        return points, rank

    def promise(self, entry: Entry) -> tuple[float, float]:
        """Return the error to expect at the end, from all that is known, and its spread."""
        if entry.error is not None:
            return entry.error, 0.0
        errors, doubt = self.promises([entry], max(entry.curve))
        return errors[0], doubt

    def promises(self, entries: Sequence[Entry], share: float) -> tuple[np.ndarray, float]:
        """Return the errors to expect at the end, from the points at `share`, and their spread.

        How much is yet to be gained depends on the schedule, the rate and the size, so it is
        learnt from the complete trials. A slow start is then no disadvantage.
        """
        if share not in self._gains:
            self._gains[share] = self._fit_gain(share, len(self.genes.owners))
        weights, offset, doubt = self._gains[share]
        gains = np.array([entry.features for entry in entries]) @ weights + offset
        return np.array([entry.curve[share] for entry in entries]) + gains, doubt

    def _fit_gain(self, share: float, columns: int) -> tuple[np.ndarray, float, float]:
        known = [entry for entry in self.complete if share in entry.curve]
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

"""Asynchronous NSGA-II, whose offspring are screened by what they may add to the front."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from codes_core.search.genes import fingerprint
from codes_core.search.history import Entry, History, crowding, log, ranks
from codes_core.search.regression import Process

LITTER = 800  # offspring that are screened at once
_SHORTLIST = 120  # of which so many compete for the places after the first
_STRANGERS = 50  # random draws that compete with them
_FIRST_PARENTS = 5
_SCOUTS = 8  # the first random draws are small networks, which teach as much for less
_MARGIN = 0.5  # dex past the worst trial, so that the front's ends are worth extending

IsTried = Callable[[dict[str, Any]], bool]


class Breeder:
    """A trial is of no use beyond `max_error` or `max_latency`."""

    def __init__(
        self,
        history: History,
        population: int,
        max_error: float | None = None,
        max_latency: float | None = None,
    ) -> None:
        self._history, self._population = history, population
        self._bounds = np.array([log(bound or math.inf) for bound in (max_error, max_latency)])
        self._structure = history.genes.structural
        self._error = Process(history.genes.owners)
        self._latency = Process(history.genes.owners[self._structure])

    def propose(
        self, rng: np.random.Generator, is_tried: IsTried, count: int = 1
    ) -> list[dict[str, Any]]:
        """Return up to `count` configurations that have not been tried, or else one that has."""
        history, genes = self._history, self._history.genes
        known = [entry for entry in history.timed() if entry.is_scored]
        rows = genes.random(_STRANGERS + count - 1, rng)
        order: Iterable[int] = range(len(rows))
        if genes.names and len(known) >= min(self._population, _FIRST_PARENTS):
            points = np.array([(history.promise(e)[0], e.latency) for e in known])
            rows = np.vstack([self._litter(known, points, rng), rows])
            order = self._screen(rows, known, points, is_tried)
        elif math.isfinite(self._bounds[1]) and self._fit_latency():
            too_slow = self._latencies(genes.features(rows)) - self._bounds[1]
            order = np.argsort(np.maximum(too_slow, 0), kind="stable")
        elif history.count + len(history.running) < _SCOUTS:
            order = np.argsort(genes.sizes(rows), kind="stable")
        found: dict[int, dict[str, Any]] = {}
        for params in (genes.decode(rows[i]) for i in order):
            if not is_tried(params):
                found[fingerprint(params)] = params
            if len(found) == count:
                break
        return list(found.values()) or [params]

    def _litter(
        self, known: list[Entry], points: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Parents win binary tournaments among the best of all the trials that have a score."""
        excess = np.maximum(points - self._bounds, 0).sum(1)
        best = np.lexsort((-crowding(points), ranks(points), excess))[: self._population]
        population = np.array([known[i].genes for i in best])
        a, b = population[rng.integers(len(best), size=(2, 2, LITTER)).min(0)]
        return self._history.genes.offspring(a, b, rng)

    def _screen(
        self, rows: np.ndarray, known: list[Entry], points: np.ndarray, is_tried: IsTried
    ) -> Iterator[int]:
        """Yield the row with the highest expected gain in log hypervolume, again and again.

        Running trials and the rows so far are taken to do well, so that workers try different
        things.
        """
        history, n = self._history, len(rows)
        self._fit_latency()
        self._fit_error(known, points[:, 0])
        running = [entry.features for entry in history.running.values()]
        x = np.vstack([history.genes.features(rows), *running])
        (error, spread), latency = self._error.predict(x), self._latencies(x)
        hoped = np.column_stack([error - spread, latency])
        taken = np.vstack([points[[entry.error is not None for entry in known]], hoped[n:]])
        limit = np.minimum(points.max(0) + _MARGIN, self._bounds)
        left, is_stale = np.arange(n), True
        while len(left):
            if is_stale:
                taken = _front(taken)
                gain = _expected_gain(taken, limit, error[left], spread[left], latency[left])
                too_slow = np.maximum(latency[left] - limit[1], 0)
                left = left[np.lexsort((error[left], too_slow, -gain))]
            best, left = left[0], left[1:]
            if is_stale := not is_tried(history.genes.decode(rows[best])):
                taken, left = np.vstack([taken, hoped[best]]), left[:_SHORTLIST]
            yield best

    def _fit_latency(self) -> bool:
        """Latency depends on the structure alone, and running trials have been timed too."""
        timed = self._history.timed()
        if timed:
            x, y = np.array([e.features for e in timed]), np.array([e.latency for e in timed])
            self._latency.fit(x[:, self._structure], y, np.zeros(len(y)), self._history.count + 1)
        return bool(timed)

    def _latencies(self, features: np.ndarray) -> np.ndarray:
        return self._latency.predict(features[:, self._structure])[0]

    def _fit_error(self, known: list[Entry], errors: np.ndarray) -> None:
        # A wild error would swamp the others, and a failure is as bad as the worst of those.
        low, high = np.percentile(errors, [25, 75])
        errors = np.minimum(errors, high + 2 * (high - low) + 0.1)
        failed = [entry for entry in self._history.ended if entry.failed]
        self._error.fit(
            np.array([entry.features for entry in known + failed]),
            np.append(errors, [errors.max()] * len(failed)),
            np.array([self._history.promise(entry)[1] for entry in known] + [0.0] * len(failed)),
            self._history.count + 1,
        )


def _front(points: np.ndarray) -> np.ndarray:
    """Return the points of rank 0, by rising latency."""
    points = points[np.lexsort(points.T)]
    return points[points[:, 0] < np.minimum.accumulate(np.append(np.inf, points[:-1, 0]))]


def _expected_gain(
    points: np.ndarray,
    limit: np.ndarray,
    error: np.ndarray,
    spread: np.ndarray,
    latency: np.ndarray,
) -> np.ndarray:
    """Of children whose errors are uncertain and whose latencies are known, strip by strip."""
    front = _front(points[(points < limit).all(1)])
    edges = np.concatenate([[-np.inf], front[:, 1], [limit[1]]])
    widths = np.maximum(edges[1:] - np.maximum(edges[:-1], latency[:, None]), 0)
    z = (np.append(limit[0], front[:, 0]) - error[:, None]) / spread[:, None]
    # A logistic distribution stands in for the normal one, which needs the error function.
    tail = np.log1p(np.exp(-1.7 * np.abs(z, dtype=np.float32))) / 1.7  # `logaddexp` is slow
    return spread * (widths * (np.maximum(z, 0) + tail)).sum(1)

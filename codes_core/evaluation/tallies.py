"""Statistics of more values than fit in memory, fed a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

EXACT_VALUES = 2**22  # percentiles are exact, and nothing is thinned, up to this many values
# A float32's bits rise with its value. Without the last 11, they number bins 2^-12 wide (relative).
_DROPPED_BITS = 11
_BINS = 2 ** (31 - _DROPPED_BITS)
_RESAMPLES = 1000
_MOST_BLOCKS = 2048
_ROUNDING = 1e-6  # a relative spread below this is that of a constant


def finite(value: float | np.floating) -> float | None:
    """A metric that is not defined is missing, never NaN."""
    return float(value) if math.isfinite(value) else None


class Distribution:
    """Of values that are not negative, in columns that may have weights.

    Moments are exact. Past `EXACT_VALUES`, percentiles are the middles of bins, within 0.013%.
    """

    def __init__(self, weights: Sequence[float] | None = None) -> None:
        self._weights = None if weights is None else np.array(weights)
        self.count = 0  # of rows
        self._sums = self._squares = np.zeros(1)
        self.largest = 0.0
        # One block, since many small ones would keep the heap between them from being reused.
        width = 1 if weights is None else len(weights)
        self._held = np.empty((EXACT_VALUES // width, width), np.float32)
        self._bins: np.ndarray | None = None

    def add(self, values: np.ndarray) -> None:
        rows = values.reshape(-1, self._held.shape[1])
        if self._weights is not None:
            rows = np.where(self._weights > 0, rows, 0)
        first, self.count = self.count, self.count + len(rows)
        self.largest = float(rows.max(initial=self.largest))
        with np.errstate(over="ignore"):
            self._sums = self._sums + np.einsum("ij->j", rows)
            self._squares = self._squares + np.einsum("ij,ij->j", rows, rows)
            rows = rows.astype(np.float32)
        if self.count <= len(self._held):
            self._held[first : self.count] = rows
            return
        if self._bins is None:
            self._bins = np.zeros(_BINS)
            self._count_into(self._bins, self._held[:first])
            self._held = self._held[:0].copy()
        self._count_into(self._bins, rows)

    def _count_into(self, bins: np.ndarray, rows: np.ndarray) -> None:
        numbers = (rows.view(np.int32).ravel() >> _DROPPED_BITS) & (_BINS - 1)
        weights = 1.0 if self._weights is None else np.tile(self._weights, len(rows))
        np.add.at(bins, numbers, weights)

    @property
    def mean(self) -> float:
        return float(np.average(self._sums, weights=self._weights)) / self.count

    @property
    def rms(self) -> float:
        return math.sqrt(np.average(self._squares, weights=self._weights) / self.count)

    def percentiles(self, *percents: float) -> list[float]:
        """Interpolated linearly; with weights, the first value that reaches each share."""
        if self._bins is None:
            return _exact_percentiles(self._held[: self.count], percents, self._weights).tolist()
        reached = self._bins.cumsum()
        wanted = np.maximum(reached[-1] * np.array(percents) / 100, np.finfo(float).tiny)
        numbers = np.searchsorted(reached, wanted).astype(np.int32)
        middles = ((numbers << _DROPPED_BITS) + 2 ** (_DROPPED_BITS - 1)).view(np.float32)
        return np.where(numbers == 0, 0, middles).tolist()


def _exact_percentiles(
    values: np.ndarray, percents: Sequence[float], weights: np.ndarray | None
) -> np.ndarray:
    """Of all the values, whose last axis the weights follow."""
    if weights is None:
        with np.errstate(invalid="ignore"):  # between two infinities
            return np.percentile(values, percents)
    spread = np.broadcast_to(weights, values.shape).ravel()
    return np.percentile(values.ravel(), percents, weights=spread, method="inverted_cdf")


class Correlation:
    """Pearson's r of each column of one array with that column of another."""

    def __init__(self) -> None:
        self._count = 0
        self._means = np.zeros((2, 1))
        self._products = np.zeros((3, 1))  # of deviations: xx, yy and xy

    def add(self, x: np.ndarray, y: np.ndarray) -> None:
        """Both are (rows, columns). Merging deviations (Chan et al.) avoids cancellation."""
        rows, total = len(x), self._count + len(x)
        means = np.stack([np.einsum("ij->j", x), np.einsum("ij->j", y)]) / rows
        shift = means - self._means
        between = math.sqrt(self._count * rows / total) * shift[:, None]
        for dx, dy in ((x - means[0], y - means[1]), between):
            pairs = ((dx, dx), (dy, dy), (dx, dy))
            self._products = self._products + [np.einsum("ij,ij->j", a, b) for a, b in pairs]
        self._means, self._count = self._means + shift * rows / total, total

    def coefficients(self) -> list[float | None]:
        """Missing where either column is constant."""
        spreads = np.sqrt(self._products[:2] / self._count)
        varies = (spreads > _ROUNDING * np.abs(self._means)).all(axis=0)
        scale = np.where(varies, spreads.prod(axis=0) * self._count, np.nan)
        return [finite(r) for r in (self._products[2] / scale).clip(-1, 1)]


class Thinned:
    """An (N, T, Q) array, or an (n, T, Q) sample of it where it has over `EXACT_VALUES`.

    Each element of the sample comes from one of k consecutive trajectories, so that all of them
    count. Arrays of one shape are thinned alike.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._k = min(shape[0], math.ceil(math.prod(shape) / EXACT_VALUES))
        self._picks = np.random.default_rng(0).integers(self._k, size=math.prod(shape[1:]))
        self._seen = 0
        self.values = np.zeros((shape[0] // self._k, *shape[1:]), np.float32)

    def add(self, values: np.ndarray) -> None:
        first, k = self._seen, self._k
        self._seen += len(values)
        blocks = np.arange(first // k, min(math.ceil(self._seen / k), len(self.values)))
        rows = blocks[:, None] * k + self._picks - first
        block, cell = np.nonzero((rows >= 0) & (rows < len(values)))
        picked = values.reshape(len(values), -1)[rows[block, cell], cell]
        with np.errstate(over="ignore"):
            self.values.reshape(len(self.values), -1)[blocks[block], cell] = picked


def bootstrap(by_trajectory: np.ndarray, seed: int) -> list[float] | None:
    """The 95% interval of a mean. Thousands of trajectories are resampled in blocks."""
    n = len(by_trajectory)
    if n < 2 or not np.isfinite(by_trajectory).all():
        return None
    block = np.arange(n) % _MOST_BLOCKS
    sums, sizes = np.bincount(block, by_trajectory), np.bincount(block)
    drawn = np.random.default_rng(seed).integers(len(sums), size=(_RESAMPLES, len(sums)))
    return np.percentile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [2.5, 97.5]).tolist()

"""A small Gaussian process, quick enough to refit for every proposal."""

from __future__ import annotations

import numpy as np

_FIT_STEPS, _FIT_RATE = 30, 0.15
_PRIOR_SPREAD = 1.0  # of each log scale
_LENGTH, _NOISE = 1.0, 0.15


class Process:
    """A Matérn 5/2 kernel with a length for each gene. `owners` gives each column's gene."""

    def __init__(self, owners: np.ndarray) -> None:
        self._owners = owners
        genes = int(owners.max(initial=-1)) + 1
        self._prior = np.log([*[_LENGTH] * genes, 1.2, _NOISE])  # then the signal and the noise
        self._scales = self._prior
        self._tuned_on = 0

    def fit(self, x: np.ndarray, y: np.ndarray, doubt: np.ndarray, seen: int) -> None:
        """`doubt` is each value's own spread. The scales are tuned anew as `seen` grows."""
        self._x, self._mean, self._spread = x, y.mean(), max(y.std(), 0.02)
        y, extra = (y - self._mean) / self._spread, (doubt / self._spread) ** 2
        if seen > 1.2 * self._tuned_on:
            self._tuned_on = seen
            self._tune(y, extra)
        self._inverse = np.linalg.inv(self._covariance(extra)[0])
        self._weights = self._inverse @ y

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations, without the noise."""
        near = self._kernel(x, self._x)[0]
        variance = np.exp(2 * self._scales[-2]) - ((near @ self._inverse) * near).sum(1)
        deviation = np.sqrt(np.maximum(variance, 1e-9))
        return self._mean + self._spread * near @ self._weights, self._spread * deviation

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Also its slope against the squared distance, times -2."""
        a, b = (x / np.exp(self._scales[self._owners]) for x in (a, b))
        squared = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
        r = np.sqrt(5 * np.maximum(squared, 0))
        decay = np.exp(2 * self._scales[-2] - r)
        return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay

    def _covariance(self, extra: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        kernel, slope = self._kernel(self._x, self._x)
        return kernel + np.diag(np.exp(2 * self._scales[-1]) + extra + 1e-6), kernel, slope

    def _tune(self, y: np.ndarray, extra: np.ndarray) -> None:
        """Adam on the log posterior of the scales."""
        self._scales = self._prior
        first = second = np.zeros_like(self._prior)
        for step in range(1, _FIT_STEPS + 1):
            covariance, kernel, slope = self._covariance(extra)
            inverse = np.linalg.inv(covariance)
            weights = inverse @ y
            pull = (np.outer(weights, weights) - inverse) / 2
            x, bent = self._x / np.exp(self._scales[self._owners]), pull * slope
            by_column = 2 * (bent.sum(1) @ (x * x) - (x * (bent @ x)).sum(0))
            lengths = np.bincount(self._owners, by_column, len(self._prior) - 2)
            noise = 2 * np.exp(2 * self._scales[-1]) * np.trace(pull)
            gradient = np.append(lengths, [2 * (pull * kernel).sum(), noise])
            gradient -= (self._scales - self._prior) / _PRIOR_SPREAD**2
            first, second = 0.7 * first + 0.3 * gradient, 0.9 * second + 0.1 * gradient**2
            scale = np.sqrt(second / (1 - 0.9**step)) + 1e-8
            self._scales = self._scales + _FIT_RATE * first / (1 - 0.7**step) / scale

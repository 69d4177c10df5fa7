"""A stiff solver: backward differentiation of orders 1 to 5, compiled by Numba.

The solution is kept as backward differences on an even grid, which is laid anew when the step
changes (Shampine and Reichelt 1997, SIAM J. Sci. Comput. 18, 1).
"""

from __future__ import annotations

import numpy as np
from numba import njit

from codes_core.chemistry.kinetics import System, compiled, fluxes, gather, jacobian, start

SOLVED, BAD_RATE, STEP_TOO_SMALL, TOO_MANY_STEPS = range(4)
MAX_STEPS = 50_000
_TOP = 5
_KAPPA = np.array([0, -0.185, -1 / 9, -0.0823, -0.0415, 0, 0])
_GAMMA = np.r_[0, np.cumsum(1 / np.arange(1, _TOP + 2))]
_ALPHA = (1 - _KAPPA) * _GAMMA
_ERROR = _KAPPA * _GAMMA + 1 / np.arange(1, _TOP + 3)
_JACOBIAN_STEPS, _ITERATIONS = 25, 4
_vectorised = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_vectorised
def _factor(transposed: np.ndarray, c: float, lu: np.ndarray) -> None:
    """Of I - cJ. Pivots stay on the diagonal, where no scaling of a species can matter."""
    q = len(lu)
    for i in range(q):
        for j in range(q):
            lu[i, j] = (i == j) - c * transposed[j, i]
    for k in range(q):
        lu[k, k] = 1 / lu[k, k]
        pivot_row = lu[k, k + 1 :]
        for i in range(k + 1, q):
            if lu[i, k] != 0:
                lu[i, k] *= lu[k, k]
                share, row = lu[i, k], lu[i, k + 1 :]
                for j in range(len(row)):
                    row[j] -= share * pivot_row[j]


@_vectorised
def _substitute(lu: np.ndarray, x: np.ndarray) -> None:
    q = len(x)
    for i in range(q):
        total = 0.0
        for j in range(i):
            total += lu[i, j] * x[j]
        x[i] -= total
    for i in range(q - 1, -1, -1):
        total, row, known = 0.0, lu[i, i + 1 :], x[i + 1 :]
        for j in range(len(row)):
            total += row[j] * known[j]
        x[i] = (x[i] - total) * lu[i, i]


@_vectorised
def _size(x: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += (x[j] * weights[j]) ** 2
    return np.sqrt(total / len(x))


@compiled
def _interpolate(d: np.ndarray, order: int, steps: float, out: np.ndarray) -> None:
    """So many steps from the latest point."""
    for j in range(len(out)):
        out[j] = d[0, j]
    factor = 1.0
    for k in range(1, order + 1):
        factor *= (steps + k - 1) / k
        for j in range(len(out)):
            out[j] += factor * d[k, j]


@compiled
def _regrid(d: np.ndarray, order: int, ratio: float, table: np.ndarray) -> None:
    """The same polynomial, on a grid whose step is `ratio` times as long."""
    for m in range(order + 1):
        table[m, 0] = 1.0
        for k in range(1, order + 1):
            table[m, k] = table[m, k - 1] * (k - 1 - m * ratio) / k
    for level in range(1, order + 1):
        for m in range(order, level - 1, -1):
            for k in range(order + 1):
                table[m, k] = table[m - 1, k] - table[m, k]
    for m in range(1, order + 1):  # a difference draws on higher ones alone
        for j in range(d.shape[1]):
            d[m, j] *= table[m, m]
        for k in range(m + 1, order + 1):
            for j in range(d.shape[1]):
                d[m, j] += table[m, k] * d[k, j]


@compiled
def _advance(d: np.ndarray, order: int, correction: np.ndarray) -> None:
    for j in range(len(correction)):
        d[order + 2, j] = correction[j] - d[order + 1, j]
        d[order + 1, j] = correction[j]
    for k in range(order, -1, -1):
        for j in range(len(correction)):
            d[k, j] += d[k + 1, j]


@compiled
def _next_step(d: np.ndarray, order: int, weights: np.ndarray) -> tuple[int, float]:
    """The neighbouring order that allows the longest step, and its ratio to the last step."""
    best, ratio = order, 0.0
    for k in range(max(1, order - 1), min(_TOP, order + 1) + 1):
        allowed = (_ERROR[k] * _size(d[k + 1], weights) + 1e-30) ** (-1 / (k + 1))
        if allowed > ratio:
            best, ratio = k, allowed
    return best, min(10.0, 0.8 * ratio)


@compiled
def _solve_one(
    system: System, r: np.ndarray, times: np.ndarray, rtol: float, atol: float, out: np.ndarray
) -> int:
    """`out[0]` holds the state at time 0."""
    q = out.shape[1]
    d, table, work = np.zeros((_TOP + 3, q)), np.empty((_TOP + 1, _TOP + 1)), np.empty((5, q))
    y, step, correction, history, weights = work[0], work[1], work[2], work[3], work[4]
    slopes, lu, flux = np.zeros((q, q)), np.empty((q, q)), np.empty(len(system.reactants))
    for j in range(q):
        y[j] = d[0, j] = out[0, j]
        weights[j] = 1 / (atol + rtol * abs(y[j]))
    fluxes(system, r, y, flux, False)
    gather(system, flux, step)
    speed = _size(step, weights)
    if not np.isfinite(speed):
        return BAD_RATE
    t, h, order, row = 0.0, min(times[-1], 1 / speed), 1, 0
    for j in range(q):
        d[1, j] = h * step[j]
    even_steps, age, factored, rate = 0, _JACOBIAN_STEPS, 0.0, 1.0
    for _ in range(MAX_STEPS):
        while row < len(times) and times[row] <= t:
            _interpolate(d, order, (times[row] - t) / max(h, 1e-300), out[row])
            row += 1
        if row == len(times):
            return SOLVED
        if t + h == t:
            return STEP_TOO_SMALL if np.isfinite(flux.sum()) else BAD_RATE
        _interpolate(d, order, 1.0, y)
        for j in range(q):
            history[j] = correction[j] = 0.0
            weights[j] = 1 / (atol + rtol * abs(d[0, j]))
        for k in range(1, order + 1):
            for j in range(q):
                history[j] += _GAMMA[k] / _ALPHA[order] * d[k, j]
        c = h / _ALPHA[order]
        if age >= _JACOBIAN_STEPS:
            jacobian(system, r, y, slopes)
            age, factored = 0, 0.0
        if c != factored:
            _factor(slopes, c, lu)
            factored, rate = c, 1.0
        converged, last = False, np.inf
        for iteration in range(_ITERATIONS):
            fluxes(system, r, y, flux, False)
            gather(system, flux, step)
            for j in range(q):
                step[j] = c * step[j] - history[j] - correction[j]
            _substitute(lu, step)
            for j in range(q):
                y[j] += step[j]
                correction[j] += step[j]
            size = _size(step, weights)
            rate = max(0.3 * rate, size / last) if iteration else rate
            converged = size * min(1.0, rate) < 0.2
            if converged or not size < 2 * last:
                break
            last = size
        error, ratio = _ERROR[order] * _size(correction, weights), 1.0
        if not converged:
            ratio, age = (1.0 if age else 0.25), _JACOBIAN_STEPS
        elif error > 1:
            ratio = max(0.2, 0.8 * error ** (-1 / (order + 1)))
            if error > 100 and order > 1:  # as at a jump in a rate, which no polynomial follows
                order -= 1
        else:
            _advance(d, order, correction)
            t, even_steps, age = t + h, even_steps + 1, age + 1
            if even_steps > order and not (row < len(times) and times[row] <= t):
                better, ratio = _next_step(d, order, weights)
                if abs(ratio - 1.05) < 0.15:  # not worth a new factorisation
                    ratio = 1.0
                else:
                    order = better
        if ratio != 1:
            _regrid(d, order, ratio, table)
            h, even_steps = h * ratio, 0
    return TOO_MANY_STEPS


@compiled
def integrate(
    system: System,
    states: np.ndarray,
    times: np.ndarray,
    params: np.ndarray,
    rtol: float,
    atol: float,
) -> tuple[np.ndarray, np.ndarray]:
    """States (N, Q) at their rising times (N, T), and how each solve ended."""
    out = np.empty((len(states), times.shape[1], states.shape[1]))
    ends = np.empty(len(states), np.int64)
    for i in range(len(states)):
        for j in range(states.shape[1]):
            out[i, 0, j] = states[i, j]
        ends[i] = _solve_one(
            system, start(system, states[i], params[i]), times[i], rtol, atol, out[i]
        )
    return out, ends

"""A network's derivatives, compiled by Numba. The code is the same for every network."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from codes_core.chemistry.tape import Op

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
_LEAST_DENSITY = 1e-99  # in rate expressions, which may divide by one
_LEAST_RATE = 1e-40  # KROME adds this, over the cube of the largest density, to every coefficient
_NUDGE, _LEAST_NUDGE = 1e-7, 1e-30


class System(NamedTuple):
    """Each flux is a coefficient times its reactants. Heating and cooling are fluxes with none."""

    operations: np.ndarray
    stages: np.ndarray
    registers: np.ndarray
    first_parameter: int  # its register
    coefficients: np.ndarray  # each flux's register
    reactants: np.ndarray  # (fluxes, most), filled up with Q
    starts: np.ndarray  # of each flux's entries in the next two
    changed: np.ndarray
    amounts: np.ndarray
    n_reactions: int


@compiled
def _run(operations: np.ndarray, first: int, r: np.ndarray) -> None:
    for i in range(first, len(operations)):
        op, a, b = operations[i, 0], r[operations[i, 1]], r[operations[i, 2]]
        if op == Op.MULTIPLY:
            result = a * b
        elif op == Op.ADD:
            result = a + b
        elif op == Op.SUBTRACT:
            result = a - b
        elif op == Op.DIVIDE:
            result = a / b
        elif op == Op.EXP:
            result = math.exp(a)
        elif op == Op.LOG:
            result = np.log(a)
        elif op == Op.POWER:
            result = a**b
        elif op == Op.SQRT:
            result = np.sqrt(a)
        elif op == Op.LESS:
            result = 1.0 if a < b else 0.0
        elif op == Op.MERGE:
            result = a if r[operations[i, 3]] != 0 else b
        elif op == Op.MIN:
            result = np.minimum(a, b)
        elif op == Op.MAX:
            result = np.maximum(a, b)
        elif op == Op.EQUAL:
            result = 1.0 if a == b else 0.0
        elif op == Op.ABS:
            result = abs(a)
        elif op == Op.TANH:
            result = math.tanh(a)
        elif op == Op.SIN:
            result = np.sin(a)
        elif op == Op.COS:
            result = np.cos(a)
        elif op == Op.ATAN:
            result = math.atan(a)
        else:
            result = math.erf(a)
        r[operations[i, 4]] = result


@compiled
def start(system: System, y: np.ndarray, params: np.ndarray) -> np.ndarray:
    """The registers for one cell."""
    q, r = len(y), system.registers.copy()
    for j in range(q):
        r[j] = r[q + j] = max(y[j], _LEAST_DENSITY)
    for j in range(len(params)):
        r[system.first_parameter + j] = params[j]
    _run(system.operations, 0, r)
    return r


@compiled
def fluxes(system: System, r: np.ndarray, y: np.ndarray, out: np.ndarray, bare: bool) -> None:
    """With `bare`, only their coefficients."""
    q, largest = len(y), 1.0
    first = system.stages[2] if y[0] == r[0] else system.stages[1]
    r[0] = y[0]
    for j in range(1, q):
        r[j], largest = max(y[j], _LEAST_DENSITY), max(largest, y[j])
    _run(system.operations, first, r)
    least, reactants = _LEAST_RATE / largest**3, system.reactants
    for i in range(len(out)):
        flux = r[system.coefficients[i]] + (least if i < system.n_reactions else 0.0)
        for k in range(0 if bare else reactants.shape[1]):
            if reactants[i, k] < q:
                flux *= y[reactants[i, k]]
        out[i] = flux


@compiled
def gather(system: System, flux: np.ndarray, out: np.ndarray) -> None:
    """Each quantity's rate of change."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(flux)):
        if flux[i] != 0:
            for k in range(system.starts[i], system.starts[i + 1]):
                out[system.changed[k]] += system.amounts[k] * flux[i]


@compiled
def jacobian(system: System, r: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    """Transposed, by differences of single fluxes: so no large one hides a small one."""
    base, moved = np.empty(len(system.reactants)), np.empty(len(system.reactants))
    fluxes(system, r, y, base, False)
    # The temperature comes last, since it moves every rate, and not at all if it is constant.
    for j in range(len(y) - 1, -1 if len(base) > system.n_reactions else 0, -1):
        kept = y[j]
        y[j] += max(_NUDGE * abs(kept), _LEAST_NUDGE)
        fluxes(system, r, y, moved, False)
        per_step, y[j] = 1 / (y[j] - kept), kept
        for i in range(len(base)):
            moved[i] = (moved[i] - base[i]) * per_step
        gather(system, moved, out[j])


@compiled
def coefficients(system: System, states: np.ndarray, params: np.ndarray) -> np.ndarray:
    out = np.empty((len(states), len(system.reactants)))
    for i in range(len(states)):
        fluxes(system, start(system, states[i], params[i]), states[i], out[i], True)
    return out

"""A reaction network, in cgs units and seconds."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from codes_core.chemistry import integrator, kinetics
from codes_core.chemistry.expressions import Scope
from codes_core.chemistry.krome import (
    Reaction,
    Variable,
    checked_name,
    in_usual_order,
    naming,
    statements,
)
from codes_core.chemistry.tape import Op, Stage, Value
from codes_core.chemistry.thermal import Thermal
from codes_core.errors import InputError, SolverFailed, unknown
from codes_core.rows import as_columns, as_parameters

RTOL, ATOL = 1e-6, 1e-26
MAX_SPECIES = 2000
_SLACK, _NEGATIVE = 10, -1
_CAUSES = {
    _NEGATIVE: "a density fell below zero, as under a negative rate",
    integrator.BAD_RATE: "on the way, a rate is not finite",
    integrator.STEP_TOO_SMALL: "the solver's step fell to nothing",
    integrator.TOO_MANY_STEPS: f"the solver took {integrator.MAX_STEPS:,} steps",
}
Flux = tuple[Value, list[int], Mapping[int, int]]  # its coefficient, reactants and changes


class Network:
    """`variables` are fixed, and `parameter_names` come with each cell."""

    def __init__(
        self,
        text: str,
        variables: Mapping[str, float] | None = None,
        parameter_names: Sequence[str] = (),
        thermal: Thermal | None = None,
        shown_as: str = "the network",
    ) -> None:
        lines = list(statements(text, shown_as))
        self.reactions = [line for line in lines if isinstance(line, Reaction)]
        self.labels = ["Tgas", *in_usual_order(self.reactions)]
        self.parameter_names = list(parameter_names)
        if not 1 < len(self.labels) <= MAX_SPECIES + 1:
            raise InputError(f"{shown_as} must have reactions among 1 to {MAX_SPECIES:,} species")
        scope = Scope(self.labels[1:])
        first_parameter = len(scope.tape.registers)
        given = {checked_name(name): scope.tape.input(Stage.FIXED) for name in parameter_names}
        for name, value in (variables or {}).items():
            given[checked_name(name)] = scope.tape.literal(_number(name, value))
        if len(given) != len(parameter_names) + len(variables or {}):
            raise InputError("two variables or parameters have one name, apart from letter case")
        self.is_isothermal = thermal is None
        self._places: list[str] = []
        fluxes = []
        for line in lines:
            with naming(place := f"{shown_as}, line {line.line}"):
                if isinstance(line, Reaction):
                    fluxes.append(self._reaction(scope, line))
                    self._places.append(f"{place} ({line})")
                elif line.value is not None:
                    scope.names[line.name] = scope.parse(line.value)
                elif line.name not in given:
                    others = f"; there are values for {', '.join(given)}" * bool(given)
                    raise InputError(f"give the variable {line.name} a value{others}")
                else:
                    scope.names[line.name] = given[line.name]
        scope.names.update(given)
        scope.rates = [flux[0] for flux in fluxes]
        fluxes += self._thermal(scope, thermal) if thermal else []
        used = {x.name for x in lines if isinstance(x, Variable) and x.value is None} | scope.used
        for name in given.keys() - used:
            raise InputError(f"nothing uses {name}: {unknown('variable', name, sorted(used))}")
        self._system = self._compile(scope, fluxes, first_parameter)

    def _reaction(self, scope: Scope, reaction: Reaction) -> Flux:
        rate = scope.parse(reaction.rate)
        ends = [scope.parse(limit).number for _, limit in reaction.limits]
        if len(ends) == 2 and None not in ends and ends[0] >= ends[1]:  # type: ignore[operator]
            cause = (
                "Tmin is not below Tmax, so this rate never applies"  # KROME's own files have such
            )
            warnings.warn(f"line {reaction.line} ({reaction}): {cause}", stacklevel=5)
        for relation, limit in reaction.limits:
            applies = scope.parse(f"Tgas {relation} ({limit})")
            rate = scope.tape.apply(Op.MERGE, rate, scope.tape.literal(0.0), applies)
        reactants = list(map(self.labels.index, reaction.reactants))
        changes = Counter(map(self.labels.index, reaction.products))
        changes.subtract(reactants)
        return rate, reactants, changes

    def _thermal(self, scope: Scope, thermal: Thermal) -> list[Flux]:
        for name, text in thermal.variables.items():
            with naming(f"thermal.variables.{name}"):
                scope.names[checked_name(name)] = scope.parse(text)
        with naming("thermal.gamma"):
            local = {"gamma": scope.parse(thermal.gamma)}
        per_erg = scope.parse("(gamma - 1d0)/(1.380649d-16*sum(n(1:nmols)))", local)
        fluxes: list[Flux] = []
        for kind, sign, terms in (
            ("heating", 1, thermal.heating),
            ("cooling", -1, thermal.cooling),
        ):
            for name, text in terms.items():
                self._places.append(place := f"thermal.{kind}.{name}")
                with naming(place):
                    fluxes.append(
                        (scope.tape.apply(Op.MULTIPLY, per_erg, scope.parse(text)), [], {0: sign})
                    )
        return fluxes

    def _compile(self, scope: Scope, fluxes: list[Flux], first_parameter: int) -> kinetics.System:
        rates, reactants, changes = zip(*fluxes, strict=True)
        most, nobody = max(map(len, reactants)), len(self.labels)
        entries = [[(j, amount) for j, amount in change.items() if amount] for change in changes]
        changed, amounts = np.array([pair for some in entries for pair in some]).reshape(-1, 2).T
        return kinetics.System(
            *scope.tape.operations(),
            registers=np.array(scope.tape.registers),
            first_parameter=first_parameter,
            coefficients=np.array([rate.register for rate in rates], np.uint32),
            reactants=np.array([r + [nobody] * (most - len(r)) for r in reactants], np.uint32),
            starts=np.cumsum([0, *map(len, entries)]).astype(np.uint32),
            changed=changed.astype(np.uint32),
            amounts=amounts.astype(float),
            n_reactions=len(self.reactions),
        )

    def _cells(self, state: ArrayLike, params: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        states = as_columns(state, self.labels, "state")
        parameters = as_parameters(params, self.parameter_names, len(states))
        for bad, cause in (
            (~np.isfinite(states), "NaN or infinite"),
            (states < 0, "negative"),
            (states[:, :1] == 0, "zero"),
        ):
            for row, j in np.argwhere(bad)[:1]:
                raise InputError(f"'{self.labels[j]}' is {cause} in row {row}", "state")
        return np.array(states), np.array(parameters, order="C")

    def rate_coefficients(self, state: ArrayLike, params: ArrayLike | None = None) -> np.ndarray:
        """For states (N, Q): (N, reactions), in the file's order."""
        found = kinetics.coefficients(self._system, *self._cells(state, params))
        return found[:, : len(self.reactions)].reshape(*np.shape(state)[:-1], len(self.reactions))

    def solve(
        self,
        state: ArrayLike,
        times: ArrayLike,
        params: ArrayLike | None = None,
        rtol: float = RTOL,
        atol: float = ATOL,
    ) -> np.ndarray:
        """States (N, Q) at time 0, at each of the rising times (T,) or (N, T), as (N, T, Q)."""
        found, causes = self.try_solve(state, times, params, rtol, atol)
        for row, cause in causes.items():
            raise SolverFailed(
                f"{len(causes)} of {len(found)} solves failed; in row {row}, {cause}"
            )
        return found[0] if np.ndim(state) == 1 else found

    def try_solve(
        self, state: ArrayLike, times: ArrayLike, params: ArrayLike | None, rtol: float, atol: float
    ) -> tuple[np.ndarray, dict[int, str]]:
        """Rows that fail are NaN, and each has its cause."""
        states, parameters = self._cells(state, params)
        grid = np.atleast_2d(np.asarray(times, dtype=float))
        if grid.ndim != 2 or len(grid) not in (1, len(states)) or not grid.shape[1]:
            raise InputError(f"shape {np.shape(times)} does not fit {len(states)} states", "times")
        if not (np.isfinite(grid).all() and (np.diff(grid, prepend=0) >= 0).all()):
            raise InputError("must be finite, not negative, and in rising order", "times")
        grid = np.array(np.broadcast_to(grid, (len(states), grid.shape[1])), order="C")
        found, ends = integrator.integrate(
            self._system, states, grid, parameters, float(rtol), float(atol)
        )
        # Within the tolerance, what is below zero is zero.
        allowed = _SLACK * (atol + rtol * states[:, 1:].sum(axis=1))
        ends[(ends == integrator.SOLVED) & (found.min(axis=(1, 2)) < -allowed)] = _NEGATIVE
        found[ends != integrator.SOLVED] = math.nan
        causes = {
            row: self._bad_rate(states[[row]], parameters[[row]]) or _CAUSES[ends[row]]
            for row in np.flatnonzero(ends).tolist()
        }
        return np.maximum(found, 0, out=found), causes

    def _bad_rate(self, state: np.ndarray, params: np.ndarray) -> str | None:
        rates = kinetics.coefficients(self._system, state, params)[0]
        for bad, fault in (
            (~np.isfinite(rates), "not finite"),
            (rates[: len(self.reactions)] < 0, "negative"),
        ):
            if bad.any():
                return f"the rate of {self._places[bad.argmax()]} is {fault}"
        return None


def _number(name: str, value: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{value!r} is not a number", name) from None

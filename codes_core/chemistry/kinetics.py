"""From a network file and its heating and cooling to the system that the solver is derived from."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

from codes_core.chemistry.expressions import Scope, Value
from codes_core.chemistry.krome import (
    Reaction,
    Variable,
    checked_name,
    in_usual_order,
    naming,
    statements,
)
from codes_core.chemistry.species import CHARGE, ELEMENTS, composition
from codes_core.chemistry.thermal import Thermal
from codes_core.errors import InputError, unknown
from codes_core.solver.system import Flux, System

MAX_SPECIES = 2000


class Kinetics:
    """`places` says where each of the system's fluxes was written, for messages."""

    def __init__(
        self,
        text: str,
        variables: Mapping[str, float],
        parameter_names: Sequence[str],
        thermal: Thermal | None,
        shown_as: str,
    ) -> None:
        lines = list(statements(text, shown_as))
        self.reactions = [line for line in lines if isinstance(line, Reaction)]
        self.labels = ["Tgas", *in_usual_order(self.reactions)]
        if not 1 < len(self.labels) <= MAX_SPECIES + 1:
            raise InputError(f"{shown_as} must have reactions among 1 to {MAX_SPECIES:,} species")
        self._columns = {label: j for j, label in enumerate(self.labels)}
        self._scope = scope = Scope(self.labels[1:], is_isothermal=thermal is None)
        self._fluxes: list[Flux] = []
        self.places: list[str] = []
        parameters = [scope.graph.input(varies=False) for _ in parameter_names]
        given = dict(zip(map(checked_name, parameter_names), map(Value, parameters), strict=True))
        for name, value in variables.items():
            given[checked_name(name)] = scope.literal(_number(name, value))
        if len(given) != len(parameter_names) + len(variables):
            raise InputError("two variables or parameters have one name, apart from letter case")
        for line in lines:
            self._read(line, given, f"{shown_as}, line {line.line}")
        scope.names.update(given)
        scope.rates = [Value(flux.coefficient) for flux in self._fluxes]
        if thermal:
            self._add_thermal(thermal)
        used = {x.name for x in lines if isinstance(x, Variable) and x.value is None} | scope.used
        for name in given.keys() - used:
            raise InputError(f"nothing uses {name}: {unknown('variable', name, sorted(used))}")
        made_of = [{}, *(composition(label) or {} for label in self.labels[1:])]
        self.conserved = [x for x in (*ELEMENTS, CHARGE) if any(x in parts for parts in made_of)]
        counts = [[parts.get(name, 0) for parts in made_of] for name in self.conserved]
        self.system = System(
            scope.graph, scope.state, scope.initial_state, parameters, self._fluxes, counts
        )

    def _read(self, line: Reaction | Variable, given: Mapping[str, Value], place: str) -> None:
        with naming(place):
            if isinstance(line, Reaction):
                self._fluxes.append(self._reaction(line))
                self.places.append(f"{place} ({line})")
            elif line.value is not None:
                self._scope.names[line.name] = self._scope.parse(line.value)
            elif line.name not in given:
                others = f"; there are values for {', '.join(given)}" * bool(given)
                raise InputError(f"give the variable {line.name} a value{others}")
            else:
                self._scope.names[line.name] = given[line.name]

    def _reaction(self, reaction: Reaction) -> Flux:
        scope, graph = self._scope, self._scope.graph
        rate = scope.parse(reaction.rate).node
        ends = [graph.value_of(scope.parse(limit).node) for _, limit in reaction.limits]
        if len(ends) == 2 and None not in ends and ends[0] >= ends[1]:  # type: ignore[operator]
            # This is no error, since KROME's own files have such lines.
            cause = "Tmin is not below Tmax, so this rate never applies"
            warnings.warn(f"line {reaction.line} ({reaction}): {cause}", stacklevel=6)
        if reaction.limits:
            applies = " .and. ".join(f"Tgas {sign} ({limit})" for sign, limit in reaction.limits)
            rate = graph.select(rate, graph.zero, scope.parse(applies).node)
        reactants = [self._columns[label] for label in reaction.reactants]
        changes = Counter(self._columns[label] for label in reaction.products)
        changes.subtract(reactants)
        return Flux(rate, reactants, {j: amount for j, amount in changes.items() if amount})

    def _add_thermal(self, thermal: Thermal) -> None:
        scope, terms = self._scope, []
        for name, text in thermal.variables.items():
            with naming(f"thermal.variables.{name}"):
                scope.names[checked_name(name)] = scope.parse(text)
        with naming("thermal.gamma"):
            local = {"gamma": scope.parse(thermal.gamma)}
        per_erg = scope.parse("(gamma - 1d0)/(1.380649d-16*sum(n(1:nmols)))", local)
        for kind, sign in (("heating", 1), ("cooling", -1)):
            for name, text in getattr(thermal, kind).items():
                with naming(place := f"thermal.{kind}.{name}"):
                    terms.append((sign, node := scope.parse(text).node))
                # A term is a flux that changes nothing, so that a message can name it.
                self._fluxes.append(Flux(node, [], {}))
                self.places.append(place)
        net = scope.graph.multiply(per_erg.node, scope.graph.linear(terms))
        self._fluxes.append(Flux(net, [], {0: 1}))
        self.places.append("thermal.gamma")


def _number(name: str, value: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{value!r} is not a number", name) from None

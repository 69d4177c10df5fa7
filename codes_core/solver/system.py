"""What the solver is derived from: reactions whose rate coefficients are nodes of a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codes_core.solver.algebra import Algebra
from codes_core.solver.graph import Node

SHARP = 1e20  # as `Algebra.sharpness`, this leaves no double on the ramp of a jump


class Flux(NamedTuple):
    """A coefficient times its reactants' densities. Heating and cooling have no reactants."""

    coefficient: Node
    reactants: Sequence[int]  # columns of the state
    changes: Mapping[int, int]  # by column, what one unit of the flux adds


@dataclass(frozen=True)
class System:
    """Column 0 of a state is the temperature, and the others are number densities."""

    graph: Algebra
    state: Sequence[Node]
    initial_state: Sequence[Node]  # where the temperature is constant, both have the same node
    parameters: Sequence[Node]
    fluxes: Sequence[Flux]
    invariants: Sequence[Sequence[int]] = ()  # for each conserved total, its count in each column

    @property
    def is_isothermal(self) -> bool:
        return not self.graph.varies[self.state[0]]

    def evaluate(self, nodes: Sequence[Node], states: np.ndarray, params: np.ndarray) -> np.ndarray:
        """Compute nodes with NumPy, as (N, nodes), for cells at the start of their solve."""
        columns = np.vstack([states.T, states.T, params.T, np.full(len(states), SHARP)])
        inputs = (*self.state, *self.initial_state, *self.parameters, self.graph.sharpness)
        return self.graph.evaluate(nodes, dict(zip(inputs, columns, strict=True)))

"""Restoring a system's conserved totals by the smallest weighted change of the densities."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from codes_core.solver.graph import Node
from codes_core.solver.operations import Op
from codes_core.solver.sparse import Pattern
from codes_core.solver.system import System

# Where one molecule holds nearly all of two elements, only traces could change their difference.
# The ridge keeps a rounding error in that difference from being magnified in those traces.
_RIDGE = 1e-8
_EMPTY = 1e-200  # stands in for the size of a total that no species holds


class Conservation:
    """Each method returns nodes, as functions of the system's state."""

    def __init__(self, system: System) -> None:
        self._graph, self._state = system.graph, system.state
        self.counts: list[np.ndarray] = []
        for row in map(np.array, system.invariants):
            if np.linalg.matrix_rank([*self.counts, row]) > len(self.counts):
                self.counts.append(row)

    def _sum(self, weights: np.ndarray, offset: float = 0.0) -> Node:
        return self._graph.linear(zip(weights.tolist(), self._state, strict=True), offset)

    def totals(self) -> list[Node]:
        return [self._sum(row) for row in self.counts]

    def sizes(self) -> list[Node]:
        """Return the totals with all signs positive, which is the scale of their rounding."""
        return [self._sum(np.abs(row)) for row in self.counts]

    def corrections(self, shortfalls: Sequence[Node]) -> dict[int, Node]:
        """Return each density's relative change, which falls evenly on an element's species."""
        graph, counts, matrix = self._graph, self.counts, {}
        if not counts:
            return dict.fromkeys(range(1, len(self._state)), graph.zero)
        for i, j in product(range(len(counts)), repeat=2):
            ridge, least = (_RIDGE, _EMPTY) if i == j else (0.0, 0.0)
            if (node := self._sum(counts[i] * counts[j], least)) != graph.zero:
                matrix[i, j] = graph.apply(Op.MULTIPLY, node, graph.constant(1 + ridge))
        pattern = Pattern.of(matrix)
        factors = pattern.factor(graph, matrix)
        multipliers = pattern.substitute(graph, factors, dict(enumerate(shortfalls)))
        return {
            j: graph.linear((float(row[j]), multipliers[i]) for i, row in enumerate(counts))
            for j in range(1, len(self._state))
        }

"""The pattern of a sparse LU factorisation, in a fill-reducing order with diagonal pivots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from codes_core.solver.graph import Graph, Node
from codes_core.solver.operations import Op

Place = tuple[int, int]
_CANDIDATES = 16  # pivots of least Markowitz count, among which the one of least fill is taken
# In multiply-adds of a full block: one of a sparse row, and an entry's part in a step's solves.
_COST_OF_SPARSE, _COST_OF_ENTRY = 3.5, 15


@dataclass(frozen=True)
class Pattern:
    order: list[int]  # the unknowns, as they are eliminated
    filled: np.ndarray  # of L and U together, with rows and columns in that order

    @classmethod
    def of(cls, places: Iterable[Place]) -> Pattern:
        rows, columns = np.array(list(places)).T
        filled = np.zeros((rows.max() + 1,) * 2, bool)
        filled[rows, columns] = True
        left, order = np.unique(rows), []
        active = filled[np.ix_(left, left)]
        while not active.all():
            counts = (active.sum(axis=0) - 1) * (active.sum(axis=1) - 1)
            candidates = np.argsort(counts, kind="stable")[:_CANDIDATES]
            fills = [np.count_nonzero(~active[active[:, k]][:, active[k]]) for k in candidates]
            k = candidates[np.argmin(fills)]
            filled[np.ix_(left[active[:, k]], left[active[k]])] = True
            active[np.ix_(active[:, k], active[k])] = True
            order.append(int(left[k]))
            left, active = np.delete(left, k), np.delete(np.delete(active, k, 0), k, 1)
        order += left.tolist()
        return cls(order, filled[np.ix_(order, order)])

    @property
    def multiplications(self) -> int:
        """The multiply-adds of one factorisation."""
        return int(np.tril(self.filled, -1).sum(axis=0) @ np.triu(self.filled, 1).sum(axis=1))

    def with_full_tail(self) -> Pattern:
        """Return this pattern with its nearly full last block filled up, as far as that pays."""
        filled, sizes = self.filled.copy(), np.arange(len(self.order), 0, -1)
        below, right = np.tril(filled, -1).sum(axis=0), np.triu(filled, 1).sum(axis=1)
        sparse = _COST_OF_SPARSE * below * right + _COST_OF_ENTRY * (below + right)
        full = (sizes - 1) ** 2 + _COST_OF_ENTRY * 2 * (sizes - 1)
        first = np.argmin(np.cumsum((full - sparse)[::-1])[::-1])
        filled[first:, first:] = True
        return Pattern(self.order, filled)

    def factor(self, graph: Graph, matrix: Mapping[Place, Node]) -> dict[Place, Node]:
        """Return L and U as nodes, by place in the order. The diagonal has U's reciprocals.

        One column is finished at a time, so that its entries can stay in registers.
        """
        factors: dict[Place, Node] = {}
        rows = [np.flatnonzero(column).tolist() for column in self.filled.T]
        for j, unknown in enumerate(self.order):
            column = {i: matrix.get((self.order[i], unknown), graph.zero) for i in rows[j]}
            for k in (k for k in rows[j] if k < j):
                for i in (i for i in rows[k] if i > k):
                    column[i] = graph.apply(
                        Op.SUBTRACT_PRODUCT, column[i], factors[i, k], column[k]
                    )
            column[j] = graph.apply(Op.RECIPROCAL, column[j])
            for i, node in column.items():
                factors[i, j] = graph.apply(Op.MULTIPLY, node, column[j]) if i > j else node
        return factors

    def substitute(
        self, graph: Graph, factors: Mapping[Place, Node], right: Mapping[int, Node]
    ) -> dict[int, Node]:
        """Return the solution as nodes. Both it and the right-hand side are by unknown."""
        x = [right.get(unknown, graph.zero) for unknown in self.order]
        # Going by columns gives the processor independent work while a result is under way.
        for j in range(len(x)):
            for i in (j + 1 + np.flatnonzero(self.filled[j + 1 :, j])).tolist():
                x[i] = graph.apply(Op.SUBTRACT_PRODUCT, x[i], factors[i, j], x[j])
        for j in reversed(range(len(x))):
            x[j] = graph.apply(Op.MULTIPLY, x[j], factors[j, j])
            for i in np.flatnonzero(self.filled[:j, j])[::-1].tolist():
                x[i] = graph.apply(Op.SUBTRACT_PRODUCT, x[i], factors[i, j], x[j])
        return dict(zip(self.order, x, strict=True))

"""Exact derivatives of a graph's nodes, as further nodes of that graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from codes_core.solver.algebra import Algebra
from codes_core.solver.graph import Node
from codes_core.solver.operations import Op

Gradient = dict[Node, Node]  # by variable; what is absent is zero


def gradients(graph: Algebra, outputs: Sequence[Node], variables: Iterable[Node]) -> list[Gradient]:
    """Differentiate in forward mode. A variable may be any node, and counts as independent."""
    found: dict[Node, Gradient] = {x: {x: graph.one} for x in variables}
    for node in graph.needed_for(outputs, found):
        parts = [found.get(x, {}) for x in graph[node].operands]
        slopes = (
            (x, _chain_rule(graph, node, [part.get(x, graph.zero) for part in parts]))
            for x in sorted(set().union(*parts))
        )
        found[node] = {x: slope for x, slope in slopes if slope != graph.zero}
    return [found[node] for node in outputs]


def _chain_rule(g: Algebra, node: Node, slopes: list[Node]) -> Node:
    """Return the derivative of `node`, given those of its operands."""
    op, operands, weights, _ = g[node]
    match op:
        case Op.LINEAR:
            return g.linear(zip(weights, slopes, strict=True))
        case Op.MULTIPLY:
            return g.add(g.multiply(slopes[0], operands[1]), g.multiply(operands[0], slopes[1]))
        case Op.POWER:
            base, exponent = operands
            by_base = g.multiply(g.multiply(exponent, g.reciprocal(base)), slopes[0])
            return g.multiply(node, g.add(by_base, g.multiply(g.log(base), slopes[1])))
        case Op.MIN:
            return g.merge(slopes[0], slopes[1], g.apply(Op.LESS, *operands))
        case Op.MAX:
            return g.merge(slopes[0], slopes[1], g.apply(Op.LESS, *operands[::-1]))
        case Op.MERGE:
            return g.merge(slopes[0], slopes[1], operands[2])
        case Op.LESS | Op.EQUAL:
            return g.zero
    return g.multiply(_slope_of_function(g, node), slopes[0])


def _slope_of_function(g: Algebra, node: Node) -> Node:
    op, (x,) = g[node][:2]
    match op:
        case Op.RECIPROCAL:
            return g.scale(-1, g.multiply(node, node))
        case Op.EXP:
            return node
        case Op.LOG:
            return g.reciprocal(x)
        case Op.SQRT:
            return g.scale(0.5, g.reciprocal(node))
        case Op.ABS:
            return g.merge(g.constant(-1), g.one, g.apply(Op.LESS, x, g.zero))
        case Op.TANH:
            return g.subtract(g.one, g.multiply(node, node))
        case Op.SIN:
            return g.apply(Op.COS, x)
        case Op.COS:
            return g.scale(-1, g.apply(Op.SIN, x))
        case Op.ATAN:
            return g.reciprocal(g.add(g.one, g.multiply(x, x)))
        case Op.ERF:
            return g.scale(2 / math.sqrt(math.pi), g.exp(g.scale(-1, g.multiply(x, x))))
    raise AssertionError(f"{op.name} does not occur in rate expressions")

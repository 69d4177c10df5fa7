"""A schedule as C: tables of constants, a function for each kind of loop, and calls of those."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from codes_core.export.c.graph import Constant, Dense, Graph, Ids, Map, Node, Reduce, Repeat
from codes_core.export.c.schedule import Schedule
from codes_core.solver.unrolled import literal as double_literal

_DTYPES = {"float": np.float32, "double": np.float64, "int": np.int32}


@dataclass(frozen=True)
class Kernel:
    """Its lines compute value `j` of cell `l`."""

    size: int
    parameters: tuple[str, ...]
    lines: tuple[str, ...]


@dataclass
class Program:
    inputs: int
    sizes: dict[str, int]
    parts: list[list[str]]  # the calls that each output adds
    outputs: str  # the table of their places among the doubles
    n_outputs: int


@dataclass
class Code:
    """Alike kernels and equal tables are written once."""

    tables: dict[tuple[str, str], str] = field(default_factory=dict)  # names, by type and content
    kernels: dict[Kernel, str] = field(default_factory=dict)
    rounds: list[Program] = field(default_factory=list)  # the bodies of loops
    _names: dict[tuple[str, bytes], str] = field(default_factory=dict)

    def table(self, ctype: str, values: np.ndarray) -> str:
        array = np.asarray(values, dtype=_DTYPES[ctype]).ravel()
        if (key := (ctype, array.tobytes())) not in self._names:
            texts = [literal(ctype, value) for value in array.tolist() or [0]]
            lines = (", ".join(texts[i : i + 6]) for i in range(0, len(texts), 6))
            name = f"table{len(self.tables)}"
            self._names[key] = self.tables.setdefault((ctype, ",\n".join(lines)), name)
        return self._names[key]

    def program(self, graph: Graph) -> Program:
        schedule = Schedule(graph)
        parts = [[self._call(schedule, node) for node in part] for part in schedule.parts]
        places = schedule.places(np.concatenate(graph.outputs))
        sizes = {str(ctype): size for ctype, size in schedule.sizes.items()}
        return Program(graph.nodes[0].size, sizes, parts, self.table("int", places), len(places))

    def _call(self, schedule: Schedule, node: Node) -> str:
        out, ctype = _pointer(node.ctype, schedule.places(node.ids)[0]), node.ctype
        if isinstance(node, Map):
            loop = _Loop(self, schedule)
            value = loop.value(node, np.arange(node.size))
            parameters = (f"{ctype} *restrict out", *loop.parameters.values())
            kernel = Kernel(node.size, parameters, (*loop.lines, f"out[j * LANES + l] = {value};"))
            name = self.kernels.setdefault(kernel, f"map{len(self.kernels)}")
            return f"NAME({name})({', '.join([out, *(key[0] for key in loop.parameters)])})"
        ids = node.operands[0]
        assert not isinstance(ids, Constant)
        places = schedule.places(ids)
        if isinstance(node, Dense):
            name, weights = "dense", self.table("float", node.weights)
            arguments = [_pointer(ctype, places[0]), len(ids), node.room, weights]
        elif isinstance(node, Reduce):
            name = f"{node.how}_{ctype}"
            arguments = [f"{ctype}s", self.table("int", node.starts), self.table("int", places)]
            arguments += [self.table(ctype, node.initial)]
            arguments += [self.table(ctype, node.weights)] if node.how == "sum" else []
        else:
            assert isinstance(node, Repeat)
            body = self.program(node.body)
            if body not in self.rounds:
                self.rounds.append(body)
            name, step = "repeat", f"round{self.rounds.index(body)}"
            arguments = ["doubles", self.table("int", places), len(ids), step, node.most]
        return f"NAME({name})({', '.join(map(str, [out, node.size, *arguments]))})"


class _Loop:
    """One formula, with those that are fused into it."""

    def __init__(self, code: Code, schedule: Schedule) -> None:
        self._code, self._schedule = code, schedule
        self.parameters: dict[tuple[str, str], str] = {}  # declarations, by argument and type
        self.lines: list[str] = []

    def value(self, node: Map, which: np.ndarray) -> str:
        """Of the node's values `which`, one for each `j`."""
        operands = [
            self._constant(node, x.values[which])
            if isinstance(x, Constant)
            else self._traced(node.compute, x[which])
            for x in node.operands
        ]
        return self._name(node.ctype, node.formula.format(*operands, t=node.compute))

    def _name(self, ctype: str, expression: str) -> str:
        self.lines.append(f"const {ctype} v{len(self.lines)} = {expression};")
        return f"v{len(self.lines) - 1}"

    def _parameter(self, ctype: str, argument: str) -> str:
        declared = f"const {ctype} *restrict p{len(self.parameters)}"
        return self.parameters.setdefault((argument, ctype), declared).split()[-1]

    def _constant(self, node: Map, values: np.ndarray) -> str:
        ctype = node.compute
        # For a literal that a formula may pick, GCC would compute all that follows a second time.
        if (values == values[0]).all() and "?" not in node.formula:
            return f"({literal(ctype, float(values[0]))})"
        return self._name(ctype, f"{self._parameter(ctype, self._code.table(ctype, values))}[j]")

    def _traced(self, ctype: str, ids: Ids) -> str:
        source = self._schedule.graph.owner(ids[0])
        if source in self._schedule.fused:
            assert isinstance(source, Map)
            value = self.value(source, ids - source.first)
            return value if source.ctype == ctype else self._name(ctype, value)
        places = self._schedule.places(ids)
        stride = int(places[-1] - places[0]) // max(1, len(ids) - 1)
        if stride >= 0 and (np.diff(places) == stride).all():
            base, row = _pointer(source.ctype, places[0]), f"{stride} * j"
        else:
            base = _pointer(source.ctype, 0)
            row = f"{self._parameter('int', self._code.table('int', places))}[j]"
        return self._name(ctype, f"{self._parameter(source.ctype, base)}[{row} * LANES + l]")


def _pointer(ctype: str, place: int) -> str:
    return f"{ctype}s + {place} * LANES"


def literal(ctype: str, value: float) -> str:
    if ctype == "int":
        return str(value)
    if ctype == "float":
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
        if math.isfinite(value):
            return f"{value:.8e}f"
    return double_literal(value)

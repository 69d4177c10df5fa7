"""Rate expressions as a list of operations on registers, which compiled code runs."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from codes_core.errors import InputError

MAX_OPERATIONS = 1_000_000


class Op(IntEnum):
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, EXP, LOG, SQRT, ABS = range(9)
    TANH, SIN, COS, ATAN, ERF, MIN, MAX, LESS, EQUAL, MERGE = range(9, 19)


class Stage(IntEnum):
    """What a value depends on, and so how often it is computed."""

    FIXED, TEMPERATURE, DENSITIES = range(3)


class Value(NamedTuple):
    register: int
    stage: Stage = Stage.FIXED
    number: float | None = None  # of a literal; an int where Fortran takes it as one


class Tape:
    def __init__(self) -> None:
        self.registers: list[float] = []
        self._literals: dict[float, int] = {}
        self._results: dict[tuple[int, ...], Value] = {}

    def input(self, stage: Stage) -> Value:
        if len(self.registers) >= MAX_OPERATIONS:
            raise InputError(f"the network has over {MAX_OPERATIONS:,} operations")
        self.registers.append(0.0)
        return Value(len(self.registers) - 1, stage)

    def literal(self, number: float) -> Value:
        if not abs(number) < 1e308:
            raise InputError("a number is too large")
        if number not in self._literals:
            self._literals[number] = self.input(Stage.FIXED).register
            self.registers[-1] = float(number)
        return Value(self._literals[number], Stage.FIXED, number)

    def apply(self, op: Op, *values: Value) -> Value:
        key = (op, *[value.register for value in values], 0, 0)[:4]
        if key not in self._results:
            self._results[key] = self.input(max(value.stage for value in values))
        return self._results[key]

    def operations(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of an operation, three operands and the result; and where each stage starts."""
        ordered = sorted(self._results.items(), key=lambda item: item[1].stage)
        rows = np.array([(*key, value.register) for key, value in ordered], dtype=np.uint32)
        return rows.reshape(-1, 5), np.searchsorted([v.stage for _, v in ordered], list(Stage))

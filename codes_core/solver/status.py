"""How the solve of one cell ends. Exports give these the same numbers."""

from __future__ import annotations

from enum import IntEnum

NEGATIVE_ROUNDING = 1e-12  # of the sum of all densities; a density less far below zero is zero


class Status(IntEnum):
    SOLVED, NOT_FINITE, NEGATIVE_DENSITY, BAD_TEMPERATURE, BAD_TIME = range(5)
    BAD_RATE, STEP_TOO_SMALL, TOO_MANY_STEPS = range(5, 8)


CAUSES = {
    Status.SOLVED: "the cell was advanced",
    Status.NOT_FINITE: "the state or a parameter is NaN or infinite",
    Status.NEGATIVE_DENSITY: "a density is negative by more than a rounding error",
    Status.BAD_TEMPERATURE: "the temperature is not above zero",
    Status.BAD_TIME: "the time step is negative, NaN or infinite",
    Status.BAD_RATE: "a rate is not finite",
    Status.STEP_TOO_SMALL: "no step, however short, was accurate",
    Status.TOO_MANY_STEPS: "the solver reached its limit of steps",
}

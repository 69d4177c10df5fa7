"""What a user asks of an export."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from codes_core.errors import InputError
from codes_core.schema import Latency, Record
from codes_core.solver.tolerances import DEFAULT_ACCURACY, Tolerances
from codes_core.trust.level import Level

Prefix = Annotated[
    str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,23}$", description="The prefix of names")
]


class ExportSpec(Level):
    to: Literal["c", "onnx", "pt2"] = "c"
    name: Prefix = "codes"
    solver_time: Latency | None = Field(None, description="Of your solver per cell, such as 340us")


class SolverExportSpec(Record):
    """An accuracy is turned into tolerances. An expert may give those in its place."""

    to: Literal["c"] = "c"
    name: Prefix = "codes"
    accuracy: float | None = Field(None, description="In dex, at the end of a whole simulation")
    rtol: float | None = Field(None, description="The relative tolerance of each step")
    atol: float | None = Field(None, description="The absolute tolerance, per cm^3")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.accuracy is not None and self.rtol is not None:
            raise InputError("give either accuracy or rtol")
        self.tolerances()
        return self

    @property
    def stated_accuracy(self) -> float | None:
        """The accuracy that the export is made for, which is none where a tolerance was given."""
        if self.rtol is not None or self.atol is not None:
            return None
        return DEFAULT_ACCURACY if self.accuracy is None else self.accuracy

    def tolerances(self) -> Tolerances:
        derived = Tolerances.of(DEFAULT_ACCURACY if self.accuracy is None else self.accuracy)
        rtol = derived.rtol if self.rtol is None else self.rtol
        return (
            Tolerances.relative(rtol) if self.atol is None else Tolerances.checked(rtol, self.atol)
        )

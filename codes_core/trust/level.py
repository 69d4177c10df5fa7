"""How strict a user wants the trust flag to be."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from codes_core.errors import InputError
from codes_core.schema import Record

DEFAULT_FALLBACK = 0.05
TAIL = 0.99  # of the trusted cells keep within a tolerance


def _as_share(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


def _below_one(share: float) -> float:
    if share >= 1:
        raise ValueError(f"{share:g} is no share below 1; write 0.05, or 5%")
    return share


Share = Annotated[
    float,
    Field(ge=0),
    AfterValidator(_below_one),
    BeforeValidator(_as_share, json_schema_input_type=str | float),
]


class Level(Record):
    fallback: Share | None = Field(None, description="The share of cells to flag: 0.05, or 5%")
    tolerance: float | None = Field(
        None, gt=0, description="The error of the worst species that 99% of trusted cells keep"
    )

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if self.fallback is not None and self.tolerance is not None:
            raise InputError("give either fallback or tolerance")
        return self

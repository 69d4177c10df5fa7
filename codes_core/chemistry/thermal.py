"""How a gas heats and cools."""

from __future__ import annotations

from typing import Annotated

from pydantic import BeforeValidator

from codes_core.schema import Record

Expression = Annotated[str, BeforeValidator(str, json_schema_input_type=str | float)]


class Thermal(Record):
    """dT/dt = (gamma - 1) (heating - cooling) / (k_B n), with terms in erg per cm^3 and second."""

    variables: dict[str, Expression] = {}  # noqa: RUF012
    heating: dict[str, Expression] = {}  # noqa: RUF012
    cooling: dict[str, Expression] = {}  # noqa: RUF012
    gamma: Expression = "5./3."

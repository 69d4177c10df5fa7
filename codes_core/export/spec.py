"""What a user asks of an export."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from codes_core.schema import Latency
from codes_core.trust.level import Level


class ExportSpec(Level):
    to: Literal["c", "onnx", "pt2"] = "c"
    name: str = Field(
        "codes", pattern=r"^[A-Za-z][A-Za-z0-9_]{0,23}$", description="The prefix of names"
    )
    solver_time: Latency | None = Field(None, description="Of your solver per cell, such as 340us")

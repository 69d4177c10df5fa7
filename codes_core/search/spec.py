"""What a user asks of a tuning."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from codes_core.data.options import DataOptions
from codes_core.schema import Duration, Record, split_commas
from codes_core.surrogates.registry import BUILT_IN, PAPER_LABELS, architecture_name

MAX_TRIALS = 100_000
DEFAULT_BUDGET = 300.0
PLAIN_TEXT = r"^[^\x00-\x1f\x7f]+$"


class RunSpec(Record):
    """What tunings and benchmarks share."""

    dataset: str = Field(max_length=200, pattern=PLAIN_TEXT, description="A registered name")
    name: str | None = Field(None, max_length=200, pattern=PLAIN_TEXT)
    architectures: Annotated[list[str] | None, BeforeValidator(split_commas)] = Field(
        None, min_length=1, description="Default: built-in"
    )
    epochs: int | None = Field(None, ge=1, le=10**7, description="Per trial or model")
    budget: Duration | None = Field(None, description="Wall time for the whole of it")
    seed: int = Field(42, ge=0, lt=2**31)
    gpus_per_trial: float | None = Field(
        None, ge=0, le=1, description="Default: 1 where the workers have a GPU, else 0"
    )
    data: DataOptions = DataOptions()

    @field_validator("architectures")
    @classmethod
    def _known_architectures(cls, names: list[str] | None) -> list[str] | None:
        return names and list(dict.fromkeys(map(architecture_name, names)))

    @field_validator("gpus_per_trial")
    @classmethod
    def _usable_share(cls, share: float | None) -> float | None:
        if share and share < 0.01:
            raise ValueError(f"{share} is too small a share of a GPU; the least is 0.01")
        return share


class TuningSpec(RunSpec):
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS, description="Per study")
    trial_time: Duration | None = Field(None, description="Of a typical trial, without epochs")
    protocol: Literal["default", "paper"] = "default"
    objective: Literal["pareto", "error"] = Field(
        "pareto", description="LAE99 and latency with NSGA-II, or LAE99 with TPE and Hyperband"
    )
    population: int | None = Field(None, ge=2, le=1000)
    spaces: dict[str, dict[str, Any]] = Field(
        {}, description="Changes to the search space, by architecture or under `all`"
    )

    def with_defaults(self) -> TuningSpec:
        paper = self.protocol == "paper"
        bounded = paper or self.trials or self.epochs or self.budget
        return self.model_copy(
            update={
                "architectures": self.architectures
                or list(PAPER_LABELS.values() if paper else BUILT_IN),
                "budget": self.budget if bounded else DEFAULT_BUDGET,
            }
        )

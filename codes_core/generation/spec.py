"""What a user asks of a generated dataset."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from codes_core.chemistry.thermal import Thermal
from codes_core.data import NAME_PATTERN
from codes_core.data.dataset import Description, find_temperature
from codes_core.data.units import seconds_in
from codes_core.errors import InputError
from codes_core.schema import Record, split_commas

if TYPE_CHECKING:
    from codes_core.chemistry.network import Network

MAX_TRAJECTORIES = 10_000_000


class Span(Record):
    """Typed as one number, as `[low, high]`, or with `log: false` to draw evenly."""

    low: float
    high: float
    log: bool | None = Field(None, description="Default: where `low` is positive")

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        if isinstance(value, dict | Span):
            return value
        ends = value if isinstance(value, list) else [value, value]
        if len(ends) != 2:
            raise InputError("give one number, or [low, high]")
        return dict(zip(("low", "high"), ends, strict=True))

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise InputError("low must not be above high, and be positive on a log scale")
        return self

    def at(self, share: np.ndarray) -> np.ndarray:
        if self.low > 0 and self.log is not False:
            return self.low * (self.high / self.low) ** share
        return self.low + (self.high - self.low) * share


class Times(Record):
    """When states are stored. Each solve starts at 0."""

    first: float = Field(ge=0)
    last: float = Field(gt=0)
    count: int = Field(100, ge=2, le=10_000)
    unit: str | None = Field(None, max_length=40)
    log: bool | None = Field(None, description="Default: where `first` is positive")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first >= self.last or (self.log and not self.first):
            raise InputError("first must be below last, and positive on a log scale")
        return self

    @property
    def grid(self) -> np.ndarray:
        return Span(low=self.first, high=self.last, log=self.log).at(np.linspace(0, 1, self.count))


class Active(Record):
    """Adds to a dataset's training split, where a model is unsure."""

    dataset: str = Field(pattern=NAME_PATTERN, max_length=100, description="A registered name")
    model: str = Field(pattern=r"^[0-9a-f]{64}$", description="The digest of an uploaded model")


class GenerationSpec(Record):
    name: str | None = Field(None, pattern=NAME_PATTERN, max_length=100, description="To register")
    trajectories: int = Field(4096, ge=3, le=MAX_TRAJECTORIES)
    seed: int = Field(42, ge=0, lt=2**31)
    times: Times
    floor: float = Field(1e-30, ge=0, description="Smaller densities are stored as this")

    network: str | None = Field(None, description="The text of a KROME network file")
    variables: dict[str, float] = Field({}, description="The network's, by name")
    thermal: Thermal | None = Field(None, description="Default: a constant temperature")
    rtol: float = Field(1e-6, ge=1e-12, le=1e-2)
    solver: str | None = Field(None, max_length=200, description="Or an installed solver's name")
    solver_folder: str | None = Field(None, description="Only where the service is embedded")
    labels: Annotated[list[str], BeforeValidator(split_commas)] = Field([], max_length=2000)

    density: Span | None = Field(None, description="Of all species but electrons")
    temperature: Span | None = None
    abundances: dict[str, Span] = Field(description="By label, or under `metals` or `others`")
    element_ratios: dict[str, Span] = Field({}, description="Nuclei for each of hydrogen")
    neutral: bool = Field(True, description="Electrons follow from the ions")
    parameters: dict[str, Span] = Field({}, max_length=100)
    active: Active | None = None

    @model_validator(mode="after")
    def _one_solver(self) -> Self:
        if (self.network is None) == (self.solver is None):
            raise InputError("give either a network or a solver")
        if self.solver and (not self.labels or self.thermal or self.variables):
            raise InputError("a solver needs labels, and takes neither thermal nor variables")
        if self.active and self.name == self.active.dataset:
            raise InputError("an addition is a copy, and needs a name of its own")
        if self.network and self.labels:
            raise InputError("a network has its own labels")
        if self.network and seconds_in(self.times.unit) is None:
            raise InputError("a network needs times.unit, such as s, yr or Myr")
        return self

    def read_network(self) -> Network:
        if self.network is None:
            raise InputError("this spec has a solver of its own, and no network")
        return _network(self.model_dump_json())

    def describe(self) -> Description:
        labels = self.labels or self.read_network().labels
        return Description(
            labels=labels,
            parameter_names=list(self.parameters),
            time_unit=self.times.unit,
            temperature=find_temperature(labels),
            digest="",
        )


@lru_cache(maxsize=2)
def _network(fields: str) -> Network:
    from codes_core.chemistry.network import Network

    spec = GenerationSpec.model_validate_json(fields)
    return Network(spec.network or "", spec.variables, list(spec.parameters), spec.thermal)

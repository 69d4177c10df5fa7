"""The files that every C export has: its header, Fortran module, build files and self-check."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from codes_core.data.units import seconds_in
from codes_core.export.c.kernels import literal
from codes_core.export.c.names import Column, plain

FLAGS = (
    *("-std=c99", "-O3", "-fPIC", "-fopenmp-simd", "-fno-fast-math"),
    *("-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"),
)
NATIVE = {"x86": ("-march=native", "-mprefer-vector-width=512"), "other": ("-mcpu=native",)}


@dataclass(frozen=True)
class Interface:
    name: str  # the prefix of files and functions
    kind: str  # "model" or "solver", which names the templates of the source and the header
    title: str
    columns: list[Column]
    parameters: list[Column]
    temperature: int | None  # its column
    time_unit: str | None
    max_dt: float

    def files(self, **values: object) -> dict[str, bytes]:
        """Return all but the self-check. `values` are those that the kind's own templates need."""
        templates = {
            f"{self.kind}.c": f"{self.name}_model.c",
            f"{self.kind}.h": f"{self.name}_model.h",
            "module.f90": f"{self.name}_surrogate.f90",
            "Makefile": "Makefile",
            "CMakeLists.txt": "CMakeLists.txt",
        }
        values |= vars(self) | {
            "species": [x for j, x in enumerate(self.columns) if j != self.temperature],
            "time_unit": plain(self.time_unit or "the training data's time unit"),
            "seconds": seconds_in(self.time_unit),
        }
        return {file: _render(template, values) for template, file in templates.items()}


def check_file(name: str, kind: str, cells: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    """`cells` holds `before`, `dt`, `params`, the right `after`, and the `allowed` difference."""
    return {f"{name}_check.c": _render("check.c", {"name": name, "kind": kind, "cells": cells})}


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"literal": literal, "FLAGS": FLAGS, "NATIVE": NATIVE}
    return environment


def _render(template: str, values: Mapping[str, object]) -> bytes:
    upper_case = str(values["name"]).upper()
    return _templates().get_template(f"{template}.jinja").render(values, NAME=upper_case).encode()

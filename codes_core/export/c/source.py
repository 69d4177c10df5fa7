"""The files of a C export."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.polynomial import Chebyshev, Polynomial

from codes_core.data.units import seconds_in
from codes_core.export.c.kernels import Code, literal
from codes_core.export.c.names import name_columns, plain
from codes_core.export.c.tracing import trace
from codes_core.model import MAX_SUB_STEPS
from codes_core.trust.cell import GuardedStep

FLAGS = (
    *("-std=c99", "-O3", "-fPIC", "-fopenmp-simd", "-fno-fast-math"),
    *("-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"),
)
NATIVE = {"x86": ("-march=native", "-mprefer-vector-width=512"), "other": ("-mcpu=native",)}
_STACK_BYTES = 2**19  # above this, a block has a third of the cells
_WIDEST_VECTOR = 16
_SERIES_TERMS = {"float": (5, 4), "double": (10, 8)}
_EXPM1 = [1 / math.factorial(k + 1) for k in range(20)]  # over its argument
_ATANH = [2 / (2 * k + 1) for k in range(20)]  # twice it, over its argument, in that one's square


def _series(taylor: list[float], terms: int, low: float, high: float) -> list[float]:
    """The same first term, and the rest fitted over an interval."""
    rest = Chebyshev.interpolate(Polynomial(taylor[1:]), terms - 2, [low, high])
    return [taylor[0], *map(float, rest.convert(kind=Polynomial).coef)]


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {
        "literal": literal,
        "FLAGS": FLAGS,
        "NATIVE": NATIVE,
        "STACK_BYTES": _STACK_BYTES,
        "MAX_SUB_STEPS": MAX_SUB_STEPS,
        "LN2": math.log(2),
        "EXPM1": {t: _series(_EXPM1, n, -0.35, 0.35) for t, (n, _) in _SERIES_TERMS.items()},
        "ATANH": {t: _series(_ATANH, n, 0, 1 / 9) for t, (_, n) in _SERIES_TERMS.items()},
    }
    return environment


def c_files(step: GuardedStep, name: str) -> dict[str, bytes]:
    model, code = step.model, Code()
    q, p = len(model.labels), len(model.parameter_names)
    program = code.program(trace(step, (1, q), (1,), (1, p)))
    columns = name_columns(model.labels, model.transforms.states)
    label = model.about.temperature
    temperature = None if label is None else model.labels.index(label)
    cell_bytes = 4 * program.sizes["float"] + 8 * program.sizes["double"]
    block_bytes = max(
        min(3 * _WIDEST_VECTOR * cell_bytes, _STACK_BYTES), _WIDEST_VECTOR * cell_bytes
    )
    return _render(
        {
            "model.c": f"{name}_model.c",
            "model.h": f"{name}_model.h",
            "module.f90": f"{name}_surrogate.f90",
            "Makefile": "Makefile",
            "CMakeLists.txt": "CMakeLists.txt",
        },
        name,
        model=model,
        code=code,
        program=program,
        cell_bytes=cell_bytes,
        stack_kib=math.ceil((block_bytes + 2 * cell_bytes) / 1024) + 16,
        columns=columns,
        parameters=name_columns(model.parameter_names, model.transforms.params),
        species=[column for j, column in enumerate(columns) if j != temperature],
        temperature=temperature,
        time_unit=plain(model.time_unit or "the training data's time unit"),
        seconds=seconds_in(model.time_unit),
    )


def check_file(name: str, cells: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    return _render({"check.c": f"{name}_check.c"}, name, cells=cells)


def _render(files: Mapping[str, str], name: str, **values: object) -> dict[str, bytes]:
    values |= {"name": name, "NAME": name.upper()}
    return {
        file: _templates().get_template(f"{template}.jinja").render(values).encode()
        for template, file in files.items()
    }

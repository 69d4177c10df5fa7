"""The files of a model's C export."""

from __future__ import annotations

import math

from codes_core.data.transforms import Columns
from codes_core.export.c.interface import Interface
from codes_core.export.c.kernels import Code
from codes_core.export.c.names import Column, name_columns
from codes_core.export.c.tracing import trace
from codes_core.model import MAX_SUB_STEPS, GuardedStep
from codes_core.solver.source import ATANH, EXPM1, shortened

_STACK_BYTES = 2**19  # above this, a block has a third of the cells
_WIDEST_VECTOR = 16
_SERIES_TERMS = {"float": (5, 4), "double": (10, 8)}


def _named(labels: list[str], columns: Columns) -> list[Column]:
    return name_columns(labels, list(zip(columns.low, columns.high, strict=True)))


def c_files(step: GuardedStep, name: str) -> dict[str, bytes]:
    model, code = step.model, Code()
    q, p = len(model.labels), len(model.parameter_names)
    program = code.program(trace(step, (1, q), (1,), (1, p)))
    label = model.about.temperature
    cell_bytes = 4 * program.sizes["float"] + 8 * program.sizes["double"]
    block_bytes = max(
        min(3 * _WIDEST_VECTOR * cell_bytes, _STACK_BYTES), _WIDEST_VECTOR * cell_bytes
    )
    interface = Interface(
        name,
        kind="model",
        title=f"A {model.architecture} surrogate",
        columns=_named(model.labels, model.transforms.states),
        parameters=_named(model.parameter_names, model.transforms.params),
        temperature=None if label is None else model.labels.index(label),
        time_unit=model.time_unit,
        max_dt=model.max_dt,
    )
    return interface.files(
        model=model,
        code=code,
        program=program,
        cell_bytes=cell_bytes,
        stack_kib=math.ceil((block_bytes + 2 * cell_bytes) / 1024) + 16,
        STACK_BYTES=_STACK_BYTES,
        MAX_SUB_STEPS=MAX_SUB_STEPS,
        LN2=math.log(2),
        EXPM1={t: shortened(EXPM1, n, -0.35, 0.35) for t, (n, _) in _SERIES_TERMS.items()},
        ATANH={t: shortened(ATANH, n, 0, 1 / 9) for t, (_, n) in _SERIES_TERMS.items()},
    )

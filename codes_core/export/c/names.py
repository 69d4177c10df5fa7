"""Users' labels as identifiers and comments that are safe in both C and Fortran."""

from __future__ import annotations

import re
from typing import NamedTuple

from codes_core.chemistry.species import index_name
from codes_core.data.transforms import Columns

_LONGEST = 30  # Fortran allows 63 letters, with the prefix


class Column(NamedTuple):
    identifier: str
    comment: str


def plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 _+\-.,#()]", "_", text[:40])


def name_columns(labels: list[str], columns: Columns) -> list[Column]:
    named: dict[str, Column] = {}
    for label, low, high in zip(labels, columns.low, columns.high, strict=True):
        identifier = stem = index_name(label)[:_LONGEST] or "_"
        copies = 1
        while identifier.lower() in named:  # Fortran cannot tell Co from CO
            identifier = f"{stem}_{(copies := copies + 1)}"
        named[identifier.lower()] = Column(identifier, f"{plain(label)}: {low:.3g} to {high:.3g}")
    return list(named.values())

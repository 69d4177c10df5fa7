"""Users' labels as identifiers and comments that are safe in both C and Fortran."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from codes_core.chemistry.species import index_name

_LONGEST = 30  # Fortran allows 63 letters, with the prefix


class Column(NamedTuple):
    identifier: str
    comment: str


def plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 _+\-.,#()]", "_", text[:40])


def name_columns(labels: Sequence[str], ranges: Sequence[tuple[float, float]] = ()) -> list[Column]:
    """Return an identifier for each label, and a comment with its range if there are ranges."""
    named: dict[str, Column] = {}
    for j, label in enumerate(labels):
        identifier = stem = index_name(label)[:_LONGEST] or "_"
        copies = 1
        while identifier.lower() in named:  # Fortran cannot tell Co from CO
            identifier = f"{stem}_{(copies := copies + 1)}"
        span = ": {:.3g} to {:.3g}".format(*ranges[j]) if ranges else ""
        named[identifier.lower()] = Column(identifier, plain(label) + span)
    return list(named.values())

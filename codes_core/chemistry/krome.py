"""The lines of a KROME network file. Their expressions stay text here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from codes_core.chemistry.species import CHARGE, composition, usual_label
from codes_core.errors import InputError, unknown

_COLUMNS = ("idx", "r", "p", "tmin", "tmax", "rate")
_DEFAULT_FORMAT = "idx,R,R,R,P,P,P,P,Tmin,Tmax,rate"
_MARKERS = (
    *("notabnext", "notab_start", "notab_begin", "notab_stop", "notab_end"),
    *("cr_start", "cr_begin", "cr_stop", "cr_end"),
)
_LIMIT = re.compile(r"(<=|>=|<|>|\.[lg][et]\.)?(.+)", re.IGNORECASE | re.DOTALL)
_RELATIONS = {"tmin": (">=", ">", ".ge.", ".gt."), "tmax": ("<", "<=", ".lt.", ".le.")}
_NAME = re.compile(r"[a-z][a-z0-9_]*")


class Reaction(NamedTuple):
    line: int
    reactants: list[str]
    products: list[str]
    rate: str
    limits: list[tuple[str, str]]  # of the temperature: a relation and a value, the lower first

    def __str__(self) -> str:
        return f"{' + '.join(self.reactants)} -> {' + '.join(self.products)}"


class Variable(NamedTuple):
    line: int
    name: str
    value: str | None  # None for one that the user gives


@contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def statements(text: str, shown_as: str) -> Iterator[Reaction | Variable]:
    columns = _format(_DEFAULT_FORMAT)
    for number, whole in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = re.split(r"#|!|^\s*//", whole, maxsplit=1)[0].strip()
        directive, _, rest = (part.strip() for part in line[1:].lower().partition(":"))
        with naming(f"{shown_as}, line {number}"):
            if not line.startswith("@"):
                yield from [_reaction(number, line, columns)] if line.strip(", \t") else []
            elif directive == "format":
                columns = _format(rest)
            elif directive == "var":
                name, _, value = rest.partition("=")
                yield Variable(number, checked_name(name), value)
            elif directive == "common":
                yield from (Variable(number, checked_name(name), None) for name in rest.split(","))
            elif directive not in _MARKERS or rest:
                known = [f"@{name}" for name in ("format", "var", "common", *_MARKERS)]
                raise InputError(unknown("directive", line[:40], known))


def checked_name(text: str) -> str:
    if not _NAME.fullmatch(name := text.strip().lower()) or name in ("tgas", "n"):
        raise InputError(f"{text.strip()[:40]!r} cannot be a variable's name")
    return name


def _format(text: str) -> list[str]:
    columns = [column.strip().lower() for column in text.split(",")]
    for column in set(columns) - set(_COLUMNS):
        raise InputError(unknown("column", column, _COLUMNS))
    repeated = any(columns.count(column) > 1 for column in _COLUMNS if column not in "rp")
    if repeated or columns[-1] != "rate" or not {"r", "p"} <= set(columns):
        raise InputError("a format needs R and P, the rate last, and no other column twice")
    return columns


def _reaction(number: int, line: str, columns: list[str]) -> Reaction:
    cells = [cell.strip() for cell in line.split(",", len(columns) - 1)]  # a rate may hold commas
    if len(cells) < len(columns):
        raise InputError(f"it has {len(cells)} columns, but the format is {','.join(columns)}")
    pairs = list(zip(columns, cells, strict=True))
    reactants, products = (
        [
            _species(cell)
            for column, cell in pairs
            if column == side and cell.lower() not in ("", "g")
        ]
        for side in "rp"
    )
    limits = [
        _limit(cell, relations)
        for column, relations in _RELATIONS.items()
        if (cell := dict(pairs).get(column, "")).upper() not in ("", "NONE", "N/A")
    ]
    reaction = Reaction(number, reactants, products, cells[-1], limits)
    if not reactants:
        raise InputError("it has no reactant")
    balance: Counter[str] = Counter()
    for labels, add in ((products, balance.update), (reactants, balance.subtract)):
        for label in labels:
            add(composition(label))
    if unbalanced := [name for name, count in balance.items() if count]:
        raise InputError(f"{reaction} does not conserve {' or '.join(unbalanced)}")
    return reaction


def _species(cell: str) -> str:
    label = usual_label(cell[:100])
    if composition(label) is None:
        raise InputError(f"unknown species {cell[:40]!r}: it is no formula of known elements")
    return label


def _limit(cell: str, relations: tuple[str, ...]) -> tuple[str, str]:
    relation, limit = _LIMIT.fullmatch(cell.lower()).groups()  # type: ignore[union-attr]
    if relation not in (None, *relations):
        raise InputError(f"the limit {cell[:40]} points the wrong way for its column")
    return relation or relations[0], limit


def in_usual_order(reactions: list[Reaction]) -> list[str]:
    """Electrons, anions, neutrals, then cations by charge; each kind as it first appears."""
    labels = dict.fromkeys(s for r in reactions for s in (*r.reactants, *r.products))
    return sorted(labels, key=lambda s: (s != "e-", (composition(s) or {}).get(CHARGE, 0)))

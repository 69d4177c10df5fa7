"""Tables of numbers, as people and Fortran programs save them."""

from __future__ import annotations

import csv
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from codes_core.errors import InputError
from codes_core.files import read_text

_SEPARATORS = (
    ";",
    "\t",
    "|",
    ",",
    None,
)  # None: blanks. A comma may be a decimal one, so it is late
_COMMENT = re.compile(r"\s*(?:[#!%]|//)+")
_EMPTY = re.compile(r"[\s,;|\"]*")
_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([edq]?[-+\N{MINUS SIGN}]?\d+)?|nan|-?inf", re.I
)
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
_SEARCHED_LINES = 1000


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        lexer = shlex.shlex(
            re.sub(r"\s+(?=[\[(])", "", line), posix=True
        )  # a unit stays with its name
        lexer.whitespace_split, lexer.commenters, lexer.quotes, lexer.escape = True, "", '"', ""
        return list(lexer) if line.count('"') % 2 == 0 else []
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _layouts(lines: list[str]) -> Iterator[tuple[int, str | None, list[str] | None]]:
    """Each line that looks like data, with its separator and the header above it."""
    for index, line in enumerate(lines):
        for separator in () if _COMMENT.match(line) else _SEPARATORS:
            cells = _cells(line, separator)
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            if numbers < 2 or numbers < len(list(filter(None, cells))) / 2:
                continue
            # A plain line goes before a comment, which may be a header too.
            above = sorted(lines[:index], key=lambda text: not _COMMENT.match(text))[::-1]
            headers = (
                _cells(_COMMENT.sub("", text, 1) if _COMMENT.match(text) else text, separator)
                for text in above
            )
            yield index, separator, next((h for h in headers if _is_header(h, cells)), None)


def _is_header(names: list[str], cells: list[str]) -> bool:
    named = [name for name in names if name]
    wide_enough = len(named) >= max(2, len(list(filter(None, cells))) - 1)  # but for an index
    fits = len(names) == len(cells) or len(named) == len(list(filter(None, cells)))
    return fits and wide_enough and not any(map(_NUMBER.fullmatch, named))


def read_table(path: Path, names: list[str] | None) -> pd.DataFrame:
    """Cells stay text. The index holds line numbers. `names` serves a table without a header."""
    numbered = {
        n: x for n, x in enumerate(read_text(path).split("\n"), 1) if not _EMPTY.fullmatch(x)
    }
    lines = list(numbered.values())
    start, separator, header = next(_layouts(lines[:_SEARCHED_LINES]), (None, None, None))
    if start is None:
        raise InputError(f"{path} holds no rows of numbers")
    if not (header := names or header):
        cause = f"no line above line {list(numbered)[start]} names each of its columns"
        raise InputError(f"{path}: {cause}; add one, or give --labels")
    rows = {n: x for n, x in list(numbered.items())[start:] if not _COMMENT.match(x)}
    if separator is None:
        cells = [line.split() if '"' not in line else _cells(line, None) for line in rows.values()]
    else:
        cells = list(csv.reader(rows.values(), delimiter=separator, skipinitialspace=True))
    if len(cells) != len(rows):
        raise InputError(f"{path} has a quotation mark that is not closed")
    for line, row in zip(rows, cells, strict=True):
        if len(row) != len(header) and (
            "".join(row[len(header) :]).strip() or any(header[len(row) :])
        ):
            raise InputError(f"{path}, line {line}: {len(row)} cells, but {len(header)} columns")
    table = pd.DataFrame(cells, index=list(rows), dtype="str").iloc[:, : len(header)]
    table = table.set_axis(header[: table.shape[1]], axis=1).drop(columns="", errors="ignore")
    table = table.apply(lambda column: column.str.strip())
    return table[table.iloc[:, 0] != table.columns[0]]  # files that were joined repeat their header


def as_numbers(table: pd.DataFrame, decimal: str | None, place: str) -> pd.DataFrame:
    """Also of `1,5`, `1.0D-10`, and `1.0-100`, as Fortran writes three digits of exponent."""
    texts = {
        name: c.astype("str") for name, c in table.items() if not pd.api.types.is_numeric_dtype(c)
    }
    with_comma = pd.concat(
        [c[c.str.contains(",", regex=False)] for c in texts.values()] or [pd.Series()]
    )
    if decimal is None and len(with_comma):
        has_point = any(c.str.contains(".", regex=False).any() for c in texts.values())
        if has_point or with_comma.str.fullmatch(_THOUSANDS).all():
            cause = f"the comma in {with_comma.iloc[0]!r} may mark decimals or thousands"
            raise InputError(
                f"{place} {with_comma.index[0]}: {cause}; give --decimal , or --decimal ."
            )
        decimal = ","
    numbers = table.copy()
    for name, text in texts.items():
        grouping = r"[.']" if decimal == "," else r"[,']"
        grouped = text.str.match(rf"[-+]?[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?:[.,]\d*)?$")
        text = text.mask(grouped, text[grouped].str.replace(grouping, "", regex=True))
        text = text.str.replace(",", ".") if decimal == "," else text
        text = text.str.replace("\N{MINUS SIGN}", "-").str.replace("[dDqQ]", "e", regex=True)
        text = text.str.replace(r"(\.\d*)([-+]\d{3})$", r"\1e\2", regex=True)
        is_number = text.str.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
        numbers[name] = text.where(is_number).astype("float64[pyarrow]").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy(dtype=float)))[:1]:
        cell, name = table.iloc[row, column], table.columns[column]
        cause = f"{name} is {str(cell)[:40]!r}, which is no finite number"
        raise InputError(f"{place} {table.index[row]}: {cause}; mend it, or give --ignore")
    return numbers.astype(float)

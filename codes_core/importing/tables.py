"""Long-form tables: a row for each time of each trajectory, or for each logged pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from codes_core.chemistry.species import composition
from codes_core.data.dataset import find_temperature
from codes_core.errors import InputError
from codes_core.importing.columns import LATER, STEP, TIME, read_columns
from codes_core.importing.found import Found, as_pairs
from codes_core.importing.hints import Hints, find
from codes_core.schema import match_label

_MOST_PADDING = 20


def read_tables(paths: Sequence[Path], hints: Hints) -> Found:
    """A table of times without a column of ids is one trajectory."""
    first, *_ = parts = [read_columns(path, hints) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        kinds = [(set(p.numbers), p.time_unit, p.ids is None) for p in (first, part)]
        if kinds[0] != kinds[1]:
            raise InputError(f"{path} has other columns or units than {paths[0]}")
    table = pd.concat([part.numbers for part in parts], ignore_index=True)
    files = np.repeat(list(map(str, paths)), [len(part.numbers) for part in parts])
    ids = None if first.ids is None else pd.concat([part.ids for part in parts]).to_numpy()
    if STEP in table:
        found = replace(_pairs(table, hints), groups=ids)
    else:
        ids = files if ids is None else _across_files(ids, files, table[TIME])
        found = _trajectories(table, ids, hints)
    return replace(found, time_unit=first.time_unit)


def _across_files(ids: np.ndarray, files: np.ndarray, times: pd.Series) -> np.ndarray:
    """An id goes on in another file, unless the files count anew over the same times."""
    spans = times.groupby([ids, files]).agg(["min", "max"]).sort_values(["min", "max"])
    overlap = spans["min"] < spans["max"].groupby(level=0).shift()
    return ids + " of " + files if overlap.any() else ids


def _is_quantity(name: str) -> bool:
    """`n` and `chi` can be read as molecules, but are not written as those."""
    is_species = composition(name) and (name[0].isupper() or name[-1] in "+-")
    return bool(is_species or find_temperature([name]))


def _parameters(candidates: list[str], among: list[str], hints: Hints) -> list[str]:
    if hints.parameters is None:
        return [name for name in candidates if not _is_quantity(name)]
    return [find(typed, among, "parameters") for typed in hints.parameters]


def _pairs(table: pd.DataFrame, hints: Hints) -> Found:
    later = {x: next(filter(None, m.groups())) for x in table if (m := LATER.fullmatch(x))}
    if not later:
        raise InputError("logged pairs need a column such as next_H2 or H2_next for each quantity")
    earlier = [x for x in table if x not in (*later, STEP)]
    after = {}
    for name, stem in later.items():
        if (before := match_label(stem, earlier)) is None:
            raise InputError(f"{name} has no earlier column {stem}; name it in --ignore")
        after[before] = name
    labels, rest = [x for x in earlier if x in after], [x for x in earlier if x not in after]
    names = _parameters(rest, rest, hints)
    for name in (x for x in rest if x not in names):
        raise InputError(f"{name} has no next value; name it in --parameters or --ignore")
    ends = (table[labels], table[STEP], table[[after[x] for x in labels]])
    return Found(*as_pairs(*(x.to_numpy() for x in ends)), table[names].to_numpy(), labels, names)


def _trajectories(table: pd.DataFrame, ids: np.ndarray, hints: Hints) -> Found:
    groups = pd.factorize(ids)[0]
    order = np.lexsort([table[TIME], groups])
    table, groups, ids = table.iloc[order], groups[order], ids[order]
    times, same = table.pop(TIME).to_numpy(), np.diff(groups) == 0
    changes = table.diff().to_numpy()[1:] != 0
    for row in np.flatnonzero(same & (np.diff(times) == 0) & changes.any(axis=1))[:1]:
        cause = f"trajectory {ids[row]} has two states at the time {times[row]:g}"
        raise InputError(f"{cause}; if there are several, name their column with --trajectory")
    constant = list(table.columns[~changes[same].any(axis=0)])
    names = _parameters(constant, list(table), hints)
    for name in set(names) - set(constant):
        raise InputError(f"{name} changes along a trajectory", "--parameters")
    kept = np.flatnonzero(np.r_[True, ~same | (np.diff(times) > 0)])  # a row that came twice, once
    rows, labels = kept[_padded(groups[kept], ids[kept])], [x for x in table if x not in names]
    params = table[names].to_numpy()[rows[:, 0]]
    return Found(table[labels].to_numpy()[rows], times[rows], params, labels, names)


def _padded(groups: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Rows (N, T). Shorter trajectories repeat rows, so that nothing is lost or made up."""
    counts = np.bincount(groups)
    starts, longest = np.cumsum(counts) - counts, counts.max()
    if counts.min() < 2:
        raise InputError(f"trajectory {ids[starts[counts.argmin()]]} has only one time")
    if longest > _MOST_PADDING * counts.mean():
        cause = f"has over {_MOST_PADDING} times the usual count of rows"
        raise InputError(f"trajectory {ids[starts[counts.argmax()]]} {cause}")
    return starts[:, None] + np.ceil(np.outer(counts - 1, range(longest)) / (longest - 1)).astype(
        int
    )

"""Long-form tables: a row for each time of each trajectory, or for each logged pair."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from codes_core.chemistry.species import composition
from codes_core.data.dataset import find_temperature
from codes_core.data.units import seconds_in
from codes_core.errors import InputError
from codes_core.importing.found import Found, as_pairs
from codes_core.importing.hints import Hints, find, only
from codes_core.importing.text import as_numbers, read_table

_ID = re.compile(
    r"(traj(ectory)?|run|cell|track|particle|sample|model|zone)([ _-]?(id|no))?|id", re.I
)
_WITH_UNIT = re.compile(r"(.+?)\s*\[(.*)\]|(.+?)\s+\((.*)\)|(time|d?t)[(_/](\w+)\)?", re.I)
_LATER = re.compile(r"(?:next|new)[ _](.+)|(.+?)(?:[ _](?:next|new|after|out)|')", re.I)
_MOST_PADDING = 20
_TIME, _STEP = "\0time", "\0dt"  # no column of a user's has these names


def read_tables(paths: Sequence[Path], hints: Hints) -> Found:
    """A table without a column of ids is one trajectory."""
    parts = [_read(path, hints) for path in paths]
    (first, _, unit), *_ = parts
    for path, (table, _, own_unit) in zip(paths, parts, strict=True):
        if (set(table), own_unit) != (set(first), unit):
            raise InputError(f"{path} has other columns or units than {paths[0]}")
    table = pd.concat([table for table, _, _ in parts], ignore_index=True)
    ids = pd.concat([ids for _, ids, _ in parts], keys=range(len(parts)))
    groups = pd.factorize(pd.MultiIndex.from_arrays([ids.index.get_level_values(0), ids]))[0]
    if _STEP in table:
        return replace(_pairs(table, groups, hints), time_unit=unit)
    return replace(_trajectories(table, groups, ids.to_numpy(), hints), time_unit=unit)


def _read(path: Path, hints: Hints) -> tuple[pd.DataFrame, pd.Series, str | None]:
    """Its numbers, the ids of its rows, and the time unit that its header gives."""
    if path.suffix.lower() in (".parquet", ".pq"):
        table, place = pd.read_parquet(path), f"{path}, row"
        table = table.reset_index(drop=not any(table.index.names))
    else:
        table, place = read_table(path, hints.labels), f"{path}, line"
    whole = list(map(str, table))
    split = [[*filter(None, m.groups())] if (m := _WITH_UNIT.fullmatch(x)) else [x] for x in whole]
    split = [
        p if x[-1] in "])" or seconds_in(p[-1]) else [x] for x, p in zip(whole, split, strict=True)
    ]
    names, units = [parts[0] for parts in split], {p[0]: p[1] for p in split if p[1:]}
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns named {name!r}")
    bare = dict(zip(whole, names, strict=True))
    ignored = [find(bare.get(x, x), names, "ignore") for x in hints.ignore or ()]
    table = table.set_axis(names, axis=1).drop(columns=ignored)

    def column(option: str, what: str, candidates: list[str]) -> str | None:
        typed = getattr(hints, option)
        return (
            find(bare.get(typed, typed), table, option) if typed else only(candidates, what, option)
        )

    identity = column("trajectory", "the trajectory's id", list(filter(_ID.fullmatch, table)))
    is_logged = hints.dt or any(map(_LATER.fullmatch, table))
    step = column("dt", "the step", [x for x in table if x.lower() == "dt" and is_logged])
    # T is the temperature, unless another column is.
    letter = ["t"] + ["T"] * (find_temperature([x for x in table if x != "T"]) is not None)
    spelt_out = [x for x in table if x.lower() in ("time", "times", "age")]
    time = column("time", "the time", spelt_out or [x for x in table if x in letter][:1])
    if (clock := step or time) is None:
        raise InputError(
            f"{path} has no column of times among {', '.join(table)}; give --time or --dt"
        )
    ids = (
        table[identity].astype("str")
        if identity
        else pd.Series(table.index * bool(step), table.index)
    )
    for row in table.index[table[identity].isna() | (ids == "")][:1] if identity else ():
        raise InputError(f"{place} {row}: {identity} is empty")
    table = table.drop(columns=[x for x in (identity, step and time) if x])
    numbers = as_numbers(table, hints.decimal, place)
    return numbers.rename(columns={clock: _STEP if step else _TIME}), ids, units.get(clock)


def _pairs(table: pd.DataFrame, groups: np.ndarray, hints: Hints) -> Found:
    later = {x: next(filter(None, m.groups())) for x in table if (m := _LATER.fullmatch(x))}
    if not later:
        raise InputError("logged pairs need a column such as next_H2 or H2_next for each quantity")
    earlier = [x for x in table if x not in (*later, _STEP)]
    after = {find(stem, earlier, "ignore"): x for x, stem in later.items()}
    labels, rest = [x for x in earlier if x in after], [x for x in earlier if x not in after]
    names = [find(x, rest, "parameters") for x in hints.parameters or ()] or rest
    for name in set(rest) - set(names):
        raise InputError(f"{name} has no next value; name it in --parameters or --ignore")
    ends = (table[labels], table[_STEP], table[[after[x] for x in labels]])
    states, times = as_pairs(*(x.to_numpy() for x in ends))
    return Found(states, times, table[names].to_numpy(), labels, names, groups=groups)


def _trajectories(table: pd.DataFrame, groups: np.ndarray, ids: np.ndarray, hints: Hints) -> Found:
    order = np.lexsort([table[_TIME], groups])
    table, groups, ids = table.iloc[order], groups[order], ids[order]
    times, same = table.pop(_TIME).to_numpy(), np.diff(groups) == 0
    changes = table.diff().to_numpy()[1:] != 0
    for row in np.flatnonzero(same & (np.diff(times) == 0) & changes.any(axis=1))[:1]:
        cause = f"trajectory {ids[row]} has two states at the time {times[row]:g}"
        raise InputError(f"{cause}; if there are several, name their column with --trajectory")
    counts = np.bincount(groups)
    starts = np.cumsum(counts) - counts
    for row in starts[times[starts] == times[starts + counts - 1]][:1]:
        raise InputError(f"trajectory {ids[row]} has only one time")
    constant = [x for x, moves in zip(table, changes[same].any(axis=0), strict=True) if not moves]
    if hints.parameters is None:
        names = [x for x in constant if not composition(x) and not find_temperature([x])]
    else:
        names = [find(x, table, "parameters") for x in hints.parameters]
    for name in set(names) - set(constant):
        raise InputError(f"{name} changes along a trajectory", "--parameters")
    if counts.max() > _MOST_PADDING * counts.mean():
        raise InputError(
            f"trajectory {ids[starts[counts.argmax()]]} has "
            f"over {_MOST_PADDING} times the usual count of rows"
        )
    # Shorter trajectories repeat rows after their first, so that nothing is lost or made up.
    shares = np.arange(counts.max()) * (counts[:, None] - 1)
    rows, labels = (
        starts[:, None] - (-shares // (counts.max() - 1)),
        [x for x in table if x not in names],
    )
    params = table[names].to_numpy()[starts]
    return Found(table[labels].to_numpy()[rows], times[rows], params, labels, names)

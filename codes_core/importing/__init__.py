"""From a user's tables or arrays to a dataset, split by trajectory."""

from __future__ import annotations

import csv
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from codes_core.data import LARGEST
from codes_core.data.dataset import Dataset, Description, Split, find_temperature
from codes_core.data.hdf5 import read_dataset
from codes_core.data.units import seconds_in, units_differ
from codes_core.data.writing import deal, write_dataset
from codes_core.errors import InputError
from codes_core.files import replacing, require_file
from codes_core.importing.arrays import is_array_file, read_arrays
from codes_core.importing.found import Found
from codes_core.importing.hints import Hints, find
from codes_core.importing.tables import read_tables

_AT_ONCE = 4096


def import_files(paths: Sequence[Path], out: Path, hints: Hints) -> Dataset:
    for path in paths:
        require_file(path)
        if out.exists() and out.samefile(path):
            raise InputError(f"{out} is one of the files to import", "--out")
    if len(kinds := set(map(is_array_file, paths))) > 1:
        raise InputError("give either tables or arrays")
    try:
        found = read_arrays(paths, hints) if kinds == {True} else read_tables(paths, hints)
        _check(found)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, TypeError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {', '.join(map(str, paths[:3]))}: {error}") from None
    count, times = len(found.states), np.atleast_2d(found.times).astype(float)
    is_shared = (times == times[0]).all() and (np.diff(times[0]) > 0).all()
    own = None if is_shared else np.broadcast_to(times, found.states.shape[:2])
    whole = Split(found.states, found.params, own)
    groups = np.arange(count) if found.groups is None else pd.factorize(found.groups)[0]
    roles = deal(int(groups.max()) + 1, hints.seed)[groups]
    with replacing(out) as scratch:
        parts = (whole[first : first + _AT_ONCE] for first in range(0, count, _AT_ONCE))
        write_dataset(scratch, _describe(found, hints), times[0], roles, parts)
        return read_dataset(scratch, shown_as="the data")


def _check(found: Found) -> None:
    if not found.states.size or found.states.shape[1] < 2:
        raise InputError(f"states of shape {found.states.shape} lack a quantity or a second time")
    for what, values in (("state", found.states), ("parameter", found.params)):
        ends = (
            pick(values.reshape(len(values), -1), axis=1, initial=0) for pick in (np.min, np.max)
        )
        for row in np.flatnonzero(~(np.abs(list(ends), dtype=float) < LARGEST).all(axis=0))[:1]:
            cause = f"has a {what} that is NaN, infinite or too large for float32"
            raise InputError(f"trajectory {row}, counted from 0, {cause}")
    times = np.atleast_2d(found.times).astype(float)
    rising = (np.diff(times) >= 0).all(axis=1) & (times[:, -1] > times[:, 0])
    for row in np.flatnonzero(~rising)[:1]:
        raise InputError(f"the times of trajectory or pair {row}, counted from 0, do not rise")


def _describe(found: Found, hints: Hints) -> Description:
    labels, names = found.labels, hints.parameter_names or found.parameter_names
    for what, given, values in (
        ("labels", labels, found.states),
        ("parameter names", names, found.params),
    ):
        if len(given) != values.shape[-1]:
            raise InputError(f"there are {len(given)} {what} for {values.shape[-1]} columns")
    if seconds_in(found.time_unit) and units_differ(hints.time_unit, found.time_unit):
        raise InputError(f"the file's times are in {found.time_unit}", "--time-unit")
    typed = hints.temperature
    return Description(
        labels=labels,
        parameter_names=names,
        time_unit=hints.time_unit or found.time_unit,
        temperature=find(typed, labels, "temperature") if typed else find_temperature(labels),
        digest="",
    )

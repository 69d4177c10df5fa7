"""Writing the CODES layout, a few trajectories at a time."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from codes_core.data.dataset import Description, Split
from codes_core.data.hdf5 import ARRAY_OF_ROLE, FORMAT_VERSION
from codes_core.errors import InputError

FEWEST_TRAJECTORIES = 3


def deal(count: int, seed: int) -> np.ndarray:
    """Shuffled and cut 70/10/20: for each, 0 for training, 1 for validation or 2 for testing."""
    if count < FEWEST_TRAJECTORIES:
        raise InputError(f"three splits need at least three trajectories, and there are {count}")
    validation, test = (max(1, round(share * count)) for share in (0.1, 0.2))
    roles = np.repeat(np.arange(3, dtype=np.int8), [count - validation - test, validation, test])
    return np.random.default_rng(seed).permutation(roles)


def write_dataset(
    path: Path, about: Description, times: np.ndarray, roles: np.ndarray, parts: Iterable[Split]
) -> None:
    """`parts` hold one trajectory for each of `roles`. `times` serves those without their own."""
    written, done, totals = [0, 0, 0], 0, np.bincount(roles)
    with h5py.File(path, "w") as file:
        facts = about.model_dump(exclude={"digest", "physics"}).items()
        file.attrs.update(
            {key: value for key, value in facts if value}, format_version=FORMAT_VERSION
        )
        if about.physics is not None:
            file.attrs["physics"] = about.physics.model_dump_json()
        for part in parts:
            if part.times is None:
                file.require_dataset("timesteps", times.shape, float, data=times)
            for role, name in enumerate(ARRAY_OF_ROLE.values()):
                some, total = part[roles[done : done + len(part)] == role], totals[role]
                arrays = {"": some.states, "_params": some.params, "_timesteps": some.times}
                for ending, values in arrays.items():
                    if values is not None and values.size:
                        kind = float if ending == "_timesteps" else np.float32
                        array = file.require_dataset(
                            name + ending, (total, *values.shape[1:]), kind
                        )
                        array[written[role] : written[role] + len(some)] = values
                written[role] += len(some)
            done += len(part)
        for name, count in zip(ARRAY_OF_ROLE.values(), written, strict=True):
            file.attrs[f"n_{name}_samples"] = count
        file.attrs["n_timesteps"], file.attrs["n_quantities"] = file["train"].shape[1:]
        file.attrs["n_parameters"] = len(about.parameter_names)

"""Which elements, and whether the charge, a dataset's trajectories really conserve."""

from __future__ import annotations

import numpy as np

from codes_core.chemistry.species import CHARGE, ELEMENTS, compositions

# Relative. Values written with five digits stay within it; a real source or sink does not.
_DRIFT = 2e-4
_CHUNK = 256


def find_invariants(states: np.ndarray, species: list[str | None]) -> dict[str, list[int]]:
    """Each conserved element, lightest first, then the charge, with its count in every column.

    `states` is (N, T, Q). `species` has the label of each column that could be a density.
    """
    made_of = compositions(species)
    names = [name for name in (*ELEMENTS, CHARGE) if any(name in parts for parts in made_of)]
    counts = np.array([[parts.get(name, 0) for parts in made_of] for name in names], dtype=float)
    kept = np.ones(len(names), dtype=bool)
    for first in range(0, len(states) if names else 0, _CHUNK):
        x = states[first : first + _CHUNK].astype(np.float64)
        totals, sizes = x @ counts.T, np.abs(x) @ np.abs(counts.T)
        allowed = _DRIFT * np.maximum(sizes, sizes[:, :1])
        kept &= (np.abs(totals - totals[:, :1]) <= allowed).all(axis=(0, 1))
    return {names[i]: counts[i].astype(int).tolist() for i in np.flatnonzero(kept)}

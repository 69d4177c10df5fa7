"""The configurations that a study tries first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from codes_core.search.genes import Genes, fingerprint
from codes_core.surrogates.presets import presets_of
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import Range, Space

_FROM_EARLIER = 4


def warm_starts(
    architecture: str, space: Space, earlier_front: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """An earlier front's ends and middle, our defaults, and the paper's choices that fit.

    The first two are moved into the space where they lie outside it.
    """
    config = surrogate_class(architecture).config_class
    genes, rng = Genes(space, config), np.random.default_rng(0)
    places = np.linspace(0, len(earlier_front) - 1, min(len(earlier_front), _FROM_EARLIER))
    published = [values for values in presets_of(architecture) if _fits(values, space)]
    configs = [*(earlier_front[round(place)] for place in places), dict(config()), *published]
    rows = genes.completed(np.array([genes.encode(values) for values in configs]), rng)
    return list({fingerprint(params): params for params in map(genes.decode, rows)}.values())


def _fits(values: Mapping[str, Any], space: Space) -> bool:
    return all(
        d.low <= values[name] <= d.high if isinstance(d, Range) else values[name] in d
        for name, d in space.items()
        if name in values and isinstance(d, Range | list)
    )

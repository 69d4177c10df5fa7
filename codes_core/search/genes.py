"""A search space as arrays, for breeding and screening hundreds of offspring at once.

A row holds a gene for each searched name: a place from 0 to 1 in a range, or the index of a
choice. It is NaN where the hyperparameter has no effect.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from codes_core.surrogates.config import Config
from codes_core.surrogates.space import Range, Space, is_whole, searched_names

_MUTATION_WIDTH = 0.35
_LARGEST_GRID = 10**6  # more than a study has trials


def fingerprint(params: Mapping[str, Any]) -> int:
    return hash(tuple(sorted(params.items())))


class Genes:
    """A `config` says which values are whole, conditional, and without effect on the latency."""

    def __init__(self, space: Space, config: type[Config] | None = None) -> None:
        self._space, self._config = space, config
        self._conditions = config.conditions if config else {}
        self.names = sorted(searched_names(space), key=lambda n: (n in self._conditions, n))
        self._dimensions = [space[name] for name in self.names]
        self._choices = np.array([len(d) if isinstance(d, list) else 0 for d in self._dimensions])
        # The gene that each column of `features` comes from.
        self.owners = np.repeat(
            np.arange(len(self.names)), np.maximum(self._choices, 1).astype(int)
        )
        # The columns that latency can depend on.
        training = set(Config.model_fields) - {"activation"} if config else set()
        self.structural = np.array([self.names[j] not in training for j in self.owners], bool)
        ranges = {name: d for name, d in space.items() if isinstance(d, Range)}
        self._whole = {
            name
            for name, d in ranges.items()
            if (is_whole(config, name) if config else isinstance(d.low, int))
        }
        self.distributions = {name: self._distribution(name) for name in self.names}

    def _distribution(self, name: str) -> BaseDistribution:
        if isinstance(d := self._space[name], list):
            return CategoricalDistribution(d)
        if name in self._whole:
            return IntDistribution(int(d.low), int(d.high), d.log, int(d.step or 1))
        return FloatDistribution(d.low, d.high, d.log, d.step)

    @classmethod
    def of_distributions(cls, distributions: Mapping[str, Any]) -> Genes:
        def dimension(d: Any) -> Any:
            if isinstance(d, CategoricalDistribution):
                return list(d.choices)
            return Range(low=d.low, high=d.high, log=d.log, step=d.step)

        return cls({name: dimension(d) for name, d in distributions.items()})

    def encode(self, values: Mapping[str, Any]) -> np.ndarray:
        """A value outside the space gives its range's nearest end, or NaN."""
        row = np.full(len(self.names), np.nan)
        for j, (name, d) in enumerate(zip(self.names, self._dimensions, strict=True)):
            if isinstance(d, list) and values.get(name) in d:
                row[j] = d.index(values[name])
            elif isinstance(d, Range) and name in values:
                row[j] = _place(d, min(max(values[name], d.low), d.high))
        return row

    def decode(self, row: np.ndarray) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, d, gene in zip(self.names, self._dimensions, row, strict=True):
            if np.isnan(gene):
                continue
            if isinstance(d, list):
                values[name] = d[int(gene)]
            else:
                value = float(self._value(name, d, gene))
                values[name] = round(value) if name in self._whole else value
        return values

    def _value(self, name: str, d: Range, genes: np.ndarray) -> np.ndarray:
        value = d.low * (d.high / d.low) ** genes if d.log else d.low + genes * (d.high - d.low)
        if step := d.step or int(name in self._whole):
            last = np.floor((d.high - d.low) / step + 1e-9)
            value = d.low + step * np.minimum(np.round((value - d.low) / step), last)
        return np.minimum(np.maximum(value, d.low), d.high)

    def completed(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw what is missing, snap to whole values, and blank what has no effect."""
        rows = np.where(np.isnan(rows), self._uniform(len(rows), rng), rows)
        for j, (name, d) in enumerate(zip(self.names, self._dimensions, strict=True)):
            if isinstance(d, Range):
                rows[:, j] = _place(d, self._value(name, d, rows[:, j]))
            if (control := self._control(name)) is not None:
                needed = self._conditions[name][1]
                options = self._dimensions[control]
                wanted = options.index(needed) if needed in options else -1
                rows[rows[:, control] != wanted, j] = np.nan
            elif self._config and not self._config.applies(name, self._space):
                rows[:, j] = np.nan
        return rows

    def _control(self, name: str) -> int | None:
        """The gene that decides whether this one has an effect."""
        other = self._conditions.get(name, (None,))[0]
        return self.names.index(other) if other in self.names else None

    def _uniform(self, count: int, rng: np.random.Generator) -> np.ndarray:
        draws = rng.random((count, len(self.names)))
        return np.where(self._choices > 0, np.floor(draws * self._choices), draws)

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.completed(np.full((count, len(self.names)), np.nan), rng)

    def untried(self, tried: Container[int], rng: np.random.Generator) -> dict[str, Any] | None:
        """Return a configuration whose fingerprint is not among `tried`, if the space has one."""
        for row in itertools.product(*map(self._grid, self.names)):
            params = self.decode(self.completed(np.array([row], float), rng)[0])
            if fingerprint(params) not in tried:
                return params
        return None

    def _grid(self, name: str) -> Sequence[float]:
        """Return every value of a gene, or for a continuous one NaN, which is drawn at random."""
        if isinstance(d := self._space[name], list):
            return range(len(d))
        step = d.step or int(name in self._whole)
        count = step and min(int((d.high - d.low) / step + 1e-9) + 1, _LARGEST_GRID)
        return _place(d, d.low + step * np.arange(count)) if step else [np.nan]

    def offspring(self, a: np.ndarray, b: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Uniform crossover, in which a conditional gene stays with its condition, and mutation."""
        from_a = rng.random(a.shape) < 0.5
        for j, name in enumerate(self.names):
            if (control := self._control(name)) is not None:
                from_a[:, j] = np.where(
                    a[:, control] == b[:, control], from_a[:, j], from_a[:, control]
                )
        rows = np.where(from_a, a, b)
        nudged = np.clip(rows + _MUTATION_WIDTH * rng.standard_normal(a.shape), 0, 1)
        mutants = np.where(self._choices > 0, self._uniform(len(a), rng), nudged)
        rate = min(0.5, 3 / max(1, len(self.names)))
        return self.completed(np.where(rng.random(a.shape) < rate, mutants, rows), rng)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        """A rough order of the networks' sizes."""
        return self.features(rows)[:, self.structural & (self._choices[self.owners] == 0)].sum(1)

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Centred, with a column per choice. Two choices lie as far apart as a range's ends."""
        genes, counts = rows[:, self.owners], self._choices[self.owners]
        choice = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners)
        chosen = ((genes == choice) - 1 / np.maximum(counts, 1)) / np.sqrt(2)
        return np.where(counts > 0, chosen, np.where(np.isnan(genes), 0, genes - 0.5))


def _place(d: Range, value: Any) -> Any:
    return (
        np.log(value / d.low) / np.log(d.high / d.low)
        if d.log
        else (value - d.low) / (d.high - d.low)
    )

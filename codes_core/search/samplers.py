"""The samplers that propose trials."""

from __future__ import annotations

import copy
import math
from collections.abc import Container
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import NSGAIISampler
from optuna.search_space import intersection_search_space
from optuna.trial import FrozenTrial

_TRIES_FOR_A_NEW_CHILD = 20


def fingerprint(params: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted(params.items()))


def on_log_axes(trial: FrozenTrial) -> FrozenTrial:
    """A copy whose crowding distances are ratios, so that one bad trial cannot swamp them."""
    logarithmic = copy.copy(trial)
    logarithmic.values = [math.log(max(value, 1e-300)) for value in trial.values]
    return logarithmic


class SteadyStateNSGAII(NSGAIISampler):
    """NSGA-II without generations: each child is bred from the best trials finished so far.

    `candidates` holds finished trials. It is cut down in place to the population, so a draw costs
    the same however long the study is. `tried` holds the fingerprints of all earlier trials.
    """

    def __init__(
        self, candidates: list[FrozenTrial], tried: Container[object], size: int, seed: int
    ) -> None:
        super().__init__(population_size=size, seed=seed)
        self._candidates = candidates
        self._tried = tried
        self._size = size

    def get_trial_generation(self, study: Study, trial: FrozenTrial) -> int:
        return int(len(self._candidates) >= self._size)

    def get_population(self, study: Study, generation: int) -> list[FrozenTrial]:
        return list(self._candidates)

    def get_parent_population(self, study: Study, generation: int) -> list[FrozenTrial]:
        if generation == 0:
            return []
        self._candidates[:] = self.select_parent(study, generation)
        return self._candidates

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        parents = self.get_parent_population(study, self.get_trial_generation(study, trial))
        return intersection_search_space(parents)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        for _ in range(_TRIES_FOR_A_NEW_CHILD):
            child = super().sample_relative(study, trial, search_space)
            # Mutated values are drawn here, since a draw can give the parent's value back.
            for name, distribution in search_space.items():
                if name not in child:
                    child[name] = self.sample_independent(study, trial, name, distribution)
            if fingerprint(child) not in self._tried:
                break
        return child

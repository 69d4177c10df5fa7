"""A study's side in Optuna: asking, telling, and agreeing with our table after a crash."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import optuna
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import TrialState as OptunaState

from codes_core.search.plan import StudyPlan
from codes_core.search.pruning import HYPERBAND_FIRST_RUNG, HYPERBAND_REDUCTION
from codes_core.search.spec import TuningSpec
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import space_from_json, suggest
from codes_services.store.database import Database
from codes_services.store.tables import StudyRow, TrialRow, TrialState

_SAMPLER_NOTES = "codes:sampler"  # such as the parents that stock NSGA-II chose for a generation
_OPTUNA_STATE = {
    TrialState.COMPLETE: OptunaState.COMPLETE,
    TrialState.PRUNED: OptunaState.PRUNED,
    TrialState.FAILED: OptunaState.FAIL,
}


class _Proposed(RandomSampler):
    """Hands Optuna the values that our own search proposes."""

    def __init__(self, proposal: Callable[[], dict[str, Any]]) -> None:
        super().__init__(seed=0)
        self._proposal = proposal

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        return self._proposal()[param_name]


class Search:
    """Samplers work on a copy of the study in memory, and each change is written through.

    Optuna's own cache reloads every running trial for each ask, which 256 workers cannot afford.
    The copy stays true because only the leading coordinator writes.
    """

    def __init__(
        self,
        db: Database,
        row: StudyRow,
        spec: TuningSpec,
        plan: StudyPlan,
        propose: Callable[[int, int], dict[str, Any]],
    ) -> None:
        self._propose = propose
        self._row, self._spec, self._plan = row, spec, plan
        self._space = space_from_json(plan.space)
        self._objectives = ["lae99"] if spec.objective == "error" else ["lae99", "latency"]
        self._storage = db.optuna_storage
        self._memory = InMemoryStorage()
        self._study, stored = self._create(self._memory), self._create(self._storage)
        self._id = self._storage.get_study_id_from_name(row.name)
        labels = {"tuning": row.tuning_id, "architecture": row.architecture, "stage": row.stage}
        for key, value in (labels | {"dataset": spec.dataset, "name": spec.name}).items():
            stored.set_user_attr(key, value)
        self._notes = self._storage.get_study_system_attrs(self._id).get(_SAMPLER_NOTES, {})
        for key, value in self._notes.items():
            self._memory.set_study_system_attr(0, key, value)
        trials = stored.get_trials(deepcopy=False)
        self._study.add_trials(trials)
        self._count = len(trials)
        # In memory, a trial's id is its number.
        self._stored_ids = {t.number: t._trial_id for t in trials if not t.state.is_finished()}
        self._open = {number: optuna.Trial(self._study, number) for number in self._stored_ids}

    def _create(self, storage: BaseStorage) -> optuna.Study:
        study = optuna.create_study(
            storage=storage,
            study_name=self._row.name,
            directions=["minimize"] * len(self._objectives),
            pruner=self._pruner(),
            load_if_exists=True,
        )
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names(self._objectives)
        return study

    @property
    def open_numbers(self) -> list[int]:
        """The trials that Optuna has not been told the end of."""
        return list(self._open)

    def _pruner(self) -> optuna.pruners.BasePruner:
        if self._spec.objective != "error":
            return optuna.pruners.NopPruner()
        steps = self._plan.steps
        first = max(1, int(steps * HYPERBAND_FIRST_RUNG))
        return optuna.pruners.HyperbandPruner(first, steps, HYPERBAND_REDUCTION)

    def _sampler(self, number: int) -> BaseSampler:
        """A sampler seeded for one trial, so that a restart neither repeats nor changes draws."""
        study = zlib.crc32(f"{self._row.architecture} {self._row.stage}".encode())
        seed = int(np.random.SeedSequence([self._spec.seed, study, number]).generate_state(1)[0])
        population = self._plan.population
        is_warm_start = number < len(self._plan.starts)
        if self._spec.objective == "error" or (self._spec.sampler == "tpe" and not is_warm_start):
            return TPESampler(seed=seed, n_startup_trials=min(10, population))
        if self._spec.protocol == "paper":
            return NSGAIISampler(population_size=population, seed=seed)
        return _Proposed(cache(partial(self._propose, number, seed)))

    def ask(self) -> int:
        self._study.sampler = self._sampler(self._count)
        trial = self._study.ask()
        self._count += 1
        self._open[trial.number] = trial
        return trial.number

    def draw(self, number: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """An open trial's searched values, and its whole configuration."""
        self._study.sampler = self._sampler(number)
        trial = self._open[number]
        config = suggest(trial, self._space, surrogate_class(self._row.architecture).config_class)
        if number not in self._stored_ids:
            self._store_new(number)
        return trial.params, config

    def _store_new(self, number: int) -> None:
        if (notes := self._memory.get_study_system_attrs(0)) != self._notes:
            self._notes = dict(notes)
            self._storage.set_study_system_attr(self._id, _SAMPLER_NOTES, self._notes)
        drawn = self._memory.get_trial(number)
        self._stored_ids[number] = self._storage.create_new_trial(self._id, drawn)

    def should_prune(self, row: TrialRow, points: list[Mapping[str, Any]]) -> bool:
        """Show Hyperband new points of a trial's learning curve."""
        trial = self._open[row.number]
        with warnings.catch_warnings(action="ignore"):  # a redone segment reports its steps again
            for point in points:
                step = round(point["step"] * self._plan.steps / row.total_steps)
                value = float("nan") if point["mlae"] is None else point["mlae"]
                trial.report(value, step)
                self._storage.set_trial_intermediate_value(
                    self._stored_ids[row.number], step, value
                )
        return trial.should_prune()

    def tell(self, row: TrialRow) -> None:
        trial, stored_id = self._open.pop(row.number), self._stored_ids.pop(row.number)
        notes = {
            name: row.metrics.get(name) for name in ("mlae", "mlae_iterative", "temperature_lae")
        }
        for name, value in (notes | {"reason": row.reason}).items():
            if value is not None:
                self._storage.set_trial_user_attr(stored_id, name, value)
        complete = row.state == TrialState.COMPLETE
        values = [getattr(row, name) for name in self._objectives] if complete else None
        told = self._study.tell(trial, values, _OPTUNA_STATE[TrialState(row.state)])
        self._storage.set_trial_state_values(stored_id, told.state, told.values)

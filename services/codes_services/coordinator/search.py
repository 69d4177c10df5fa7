"""A study's side in Optuna: asking, telling, and agreeing with our table after a crash."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import optuna
from optuna.samplers import BaseSampler, NSGAIISampler, TPESampler
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from codes_core.search.plan import StudyPlan
from codes_core.search.pruning import HYPERBAND_FIRST_RUNG, HYPERBAND_REDUCTION
from codes_core.search.samplers import SteadyStateNSGAII, fingerprint, on_log_axes
from codes_core.search.space import space_from_json, suggest
from codes_core.search.spec import TuningSpec
from codes_core.surrogates.registry import surrogate_class
from codes_services.store.database import Database
from codes_services.store.tables import StudyRow, TrialRow, TrialState

_OPTUNA_STATE = {
    TrialState.COMPLETE: OptunaState.COMPLETE,
    TrialState.PRUNED: OptunaState.PRUNED,
    TrialState.FAILED: OptunaState.FAIL,
}


class Search:
    def __init__(self, db: Database, row: StudyRow, spec: TuningSpec, plan: StudyPlan) -> None:
        self._row, self._spec, self._plan = row, spec, plan
        self._space = space_from_json(plan.space)
        self._objectives = ["lae99"] if spec.objective == "error" else ["lae99", "latency"]
        self._study = optuna.create_study(
            storage=db.optuna_storage,
            study_name=row.name,
            directions=["minimize"] * len(self._objectives),
            pruner=self._pruner(),
            load_if_exists=True,
        )
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            self._study.set_metric_names(self._objectives)
        labels = {"tuning": row.tuning_id, "architecture": row.architecture, "stage": row.stage}
        for key, value in (labels | {"dataset": spec.dataset, "name": spec.name}).items():
            self._study.set_user_attr(key, value)
        trials = self._study.get_trials(deepcopy=False)
        self._count = len(trials)
        self._tried = {fingerprint(trial.params) for trial in trials}
        self._candidates = [on_log_axes(t) for t in trials if t.state == OptunaState.COMPLETE]
        self._open = {t.number: self._reopen(t) for t in trials if not t.state.is_finished()}

    @property
    def open_numbers(self) -> list[int]:
        """The trials that Optuna has not been told the end of."""
        return list(self._open)

    def _reopen(self, trial: FrozenTrial) -> optuna.Trial:
        return optuna.Trial(self._study, trial._trial_id)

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
        if self._spec.objective == "error":
            return TPESampler(seed=seed, n_startup_trials=min(10, population))
        if self._spec.protocol == "paper":
            return NSGAIISampler(population_size=population, seed=seed)
        return SteadyStateNSGAII(self._candidates, self._tried, population, seed)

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
        self._tried.add(fingerprint(trial.params))
        return trial.params, config

    def should_prune(self, row: TrialRow, points: list[Mapping[str, Any]]) -> bool:
        """Show Hyperband new points of a trial's learning curve."""
        trial = self._open[row.number]
        with warnings.catch_warnings(action="ignore"):  # a redone segment reports its steps again
            for point in points:
                step = round(point["step"] * self._plan.steps / row.total_steps)
                trial.report(float("nan") if point["mlae"] is None else point["mlae"], step)
        return trial.should_prune()

    def tell(self, row: TrialRow) -> None:
        trial = self._open.pop(row.number)
        notes = {
            name: row.metrics.get(name) for name in ("mlae", "mlae_iterative", "temperature_lae")
        }
        for name, value in (notes | {"reason": row.reason}).items():
            if value is not None:
                trial.set_user_attr(name, value)
        complete = row.state == TrialState.COMPLETE
        values = [getattr(row, name) for name in self._objectives] if complete else None
        told = self._study.tell(trial, values, _OPTUNA_STATE[TrialState(row.state)])
        if complete:
            self._candidates.append(on_log_axes(told))

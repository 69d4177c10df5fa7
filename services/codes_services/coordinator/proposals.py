"""What the default search knows of a study, built from its trials' rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from codes_core.search import halving
from codes_core.search.breeding import Breeder, fingerprint
from codes_core.search.genes import Genes
from codes_core.search.history import Entry, History, log
from codes_core.search.plan import StudyPlan
from codes_core.search.spec import TuningSpec
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import space_from_json
from codes_services.store.tables import TrialRow, TrialState

EARLY_LATENCY = "early_latency"  # among a trial's metrics: from a short timing at its start


class Proposals:
    def __init__(self, architecture: str, spec: TuningSpec, plan: StudyPlan) -> None:
        self._config = surrogate_class(architecture).config_class
        self._starts = plan.starts
        self._history = History(Genes(space_from_json(plan.space), self._config))
        self._breeder = Breeder(self._history, plan.population, spec.max_error, spec.max_latency)
        self._tried: set[int] = set()

    def propose(self, number: int, seed: int) -> dict[str, Any]:
        if number < len(self._starts):
            return self._starts[number]
        return self._breeder.propose(np.random.default_rng(seed), self._tried)

    def note(self, trial: TrialRow) -> Entry:
        """Take in a trial that is new, has advanced or has ended."""
        history, ended = self._history, trial.state != TrialState.RUNNING
        if (entry := history.entries.get(trial.number)) is None:
            entry = history.add(trial.number, history.genes.encode(trial.params))
            self._tried.add(fingerprint(trial.params))
        entry.curve = {p["rung"]: log(p["lae99"]) for p in trial.curve if "rung" in p}
        if latency := trial.latency or trial.metrics.get(EARLY_LATENCY):
            entry.latency = log(latency)
        entry.error = None if trial.lae99 is None else log(trial.lae99)
        entry.failed = trial.state == TrialState.FAILED
        if ended:
            history.end(trial.number)
        return entry

    def objection(self, trial: TrialRow, share: float) -> str | None:
        warmup = self._config.parse(trial.config).warmup
        return halving.objection(self._history, self.note(trial), share, warmup)

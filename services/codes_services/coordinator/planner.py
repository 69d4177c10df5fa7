"""Planning a tuning's search studies, for which a worker first times a typical network."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from codes_core.search import plan as plans
from codes_core.search.spec import TuningSpec
from codes_core.search.starts import warm_starts
from codes_core.search.study_space import study_space
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import centre
from codes_core.tasks.segment import Probe
from codes_core.tasks.task import Outcome
from codes_services.coordinator.jobs import Losses, Lost, OnResult
from codes_services.coordinator.study_run import epoch_steps
from codes_services.store.choices import earlier_front
from codes_services.store.database import Database
from codes_services.store.tables import StudyRow, TuningRow


class Planner:
    def __init__(
        self,
        db: Database,
        tuning: TuningRow,
        spec: TuningSpec,
        unplanned: list[StudyRow],
        on_plan: Callable[[dict[StudyRow, plans.StudyPlan]], None],
    ) -> None:
        self.unplanned = unplanned
        self._db, self._tuning, self._spec, self._on_plan = db, tuning, spec, on_plan
        self._probing: set[StudyRow] = set()
        self._losses = Losses()

    def next_probe(self, slots: int) -> tuple[Probe, OnResult] | None:
        """Studies that need no probe are planned on the way."""
        spec, tuning = self._spec, self._tuning
        for row in [row for row in self.unplanned if row not in self._probing]:
            name = row.architecture
            outline = plans.outline(spec, name, tuning.elapsed, slots, bool(tuning.gpus_per_trial))
            space = study_space(spec, name, tuning.dataset["n_parameters"], outline.size)
            typical = centre(space, surrogate_class(name).config_class)
            plan = partial(
                plans.plan_search, spec, outline, space, epoch_steps(tuning, name, typical)
            )
            starts = []
            if spec.warm_start and spec.is_default_search:
                starts = warm_starts(name, space, earlier_front(self._db, tuning, name))
            if plans.needs_step_time(spec):
                self._probing.add(row)
                return Probe(name, typical, spec.seed), partial(
                    self._probed, row, partial(plan, starts)
                )
            self._open(row, plan(starts, None))
        return None

    def _probed(
        self,
        row: StudyRow,
        plan: Callable[[float | None], plans.StudyPlan],
        result: Outcome | Lost,
        seconds: float,
    ) -> None:
        """If the probe fails for good, the trials will show why, each with its own cause."""
        self._probing.remove(row)
        if not isinstance(result, Lost):
            return self._open(row, plan(result.metrics.get("step_seconds")))
        return self._open(row, plan(None)) if self._losses.are_too_many(row, result) else None

    def _open(self, row: StudyRow, plan: plans.StudyPlan) -> None:
        self._on_plan({row: plan})
        self.unplanned.remove(row)

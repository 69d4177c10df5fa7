"""A tuning from plan to chosen model: its stages, its clock, and which study goes next."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial

from codes_core.search import plan as plans
from codes_core.search.front import choose
from codes_core.search.space import Space, centre
from codes_core.search.spec import TuningSpec
from codes_core.search.study_space import study_space
from codes_core.surrogates.registry import surrogate_class
from codes_core.training.segment import Outcome, Probe
from codes_services.coordinator.choice import describe_choice
from codes_services.coordinator.jobs import MAX_LOSSES, Job, Lost
from codes_services.coordinator.run import OUT_OF_TIME, Run
from codes_services.coordinator.study_run import StudyRun, epoch_steps
from codes_services.store.database import Database
from codes_services.store.runs import save
from codes_services.store.tables import ACTIVE, Stage, State, StudyRow, TrialRow, TuningRow
from codes_services.store.trials import page_of_trials
from codes_services.store.tunings import new_study, studies_of

_GRACE = 0.04  # of the budget, for trials that are under way when their stage's time ends
_MANY = 10**6


class TuningRun(Run):
    row: TuningRow

    def __init__(self, db: Database, row: TuningRow) -> None:
        self.spec = TuningSpec.model_validate(row.spec)
        super().__init__(db, row, self.spec.budget, self.spec.data)
        rows = studies_of(db, row.id)
        self.studies = [StudyRun(db, row, self.spec, study) for study in rows if study.plan]
        self._unplanned = [study for study in rows if not study.plan]
        self._probing: set[int] = set()
        self._lost_probes: Counter[int] = Counter()
        self._outlines: dict[int, plans.Outline] = {}

    @property
    def has_begun(self) -> bool:
        return bool(self.studies)

    # What may run

    def _stage(self, stage: Stage) -> list[StudyRun]:
        return [study for study in self.studies if study.row.stage == stage]

    @property
    def _has_result(self) -> bool:
        return any(study.completed for study in self.studies)

    def _seconds_left(self, study: StudyRun) -> float:
        """Until this study's trials should be done."""
        budget = self.spec.budget
        if budget is None:
            return math.inf
        # A study with no result yet may borrow from the later stage.
        searching = study.row.stage == Stage.SEARCH and study.completed
        return budget * (plans.search_share(self.spec) if searching else 1) - self.row.elapsed

    def _until_cut_off(self, study: StudyRun) -> float:
        if not self._has_result and plans.fixed_epochs(self.spec) is None:
            return math.inf  # the length was our choice, so the user is owed one result
        return self._seconds_left(study) + _GRACE * (self.spec.budget or 0)

    def _may_start(self, study: StudyRun) -> bool:
        if study.trials_left <= 0 or study.row.state == State.COMPLETED:
            return False
        if study.started == 0:
            return self._until_cut_off(study) > 0
        left = self._seconds_left(study)
        if study.row.stage == Stage.SEARCH and self._has_result and self.spec.budget:
            left = self.spec.budget * plans.search_share(self.spec) - self.row.elapsed
        return left > (study.trial_seconds if self._has_result else 0)

    def demand(self) -> int:
        startable = sum(min(s.trials_left, _MANY) for s in self.studies if self._may_start(s))
        unplanned = len(self._unplanned) * (self.spec.trials or _MANY)
        return int(startable) + unplanned + sum(len(study.running) for study in self.studies)

    @property
    def overdue(self) -> bool:
        running = [study for study in self.studies if study.running]
        slack = max(2.0, _GRACE * (self.spec.budget or 0))
        return bool(running) and all(self._until_cut_off(study) < -slack for study in running)

    def next_job(self) -> Job | None:
        for row in [row for row in self._unplanned if row.id not in self._probing]:
            if plans.needs_step_time(self.spec):
                return self._probe(row)
            self._plan(row, None)
        self._cut_off_waiting()
        study = next((study for study in self.studies if study.waiting), None)
        if study is None:
            study = min(filter(self._may_start, self.studies), key=_time_taken, default=None)
            if study is None:
                return None
            study.set_state(State.RUNNING)
            study.start_trial()
        trial, segment = study.next_segment(self._until_cut_off(study))
        return self._job(segment, partial(study.record, trial))

    def cut_off(self, reason: str) -> None:
        for study in self.studies:
            study.prune_all(reason)

    def _cut_off_waiting(self) -> None:
        for study in self.studies:
            if study.waiting and self._until_cut_off(study) <= 0:
                study.prune_all(OUT_OF_TIME, waiting_only=True)

    # Planning

    def _space(self, row: StudyRow) -> tuple[plans.Outline, Space, dict[str, object]]:
        if row.id not in self._outlines:
            self._outlines[row.id] = plans.outline(
                self.spec, row.architecture, self.row.elapsed, self.slots, self.gpus > 0
            )
        outline = self._outlines[row.id]
        n_parameters = self.row.dataset["n_parameters"]
        space = study_space(self.spec, row.architecture, n_parameters, outline.size)
        return outline, space, centre(space, surrogate_class(row.architecture).config_class)

    def _probe(self, row: StudyRow) -> Job:
        def on_result(result: Outcome | Lost, seconds: float) -> None:
            self._probing.remove(row.id)
            # If the probe fails for good, the trials will show why, each with its own cause.
            if not isinstance(result, Lost):
                return self._plan(row, result.metrics.get("step_seconds"))
            self._lost_probes[row.id] += result.weight
            return self._plan(row, None) if self._lost_probes[row.id] >= MAX_LOSSES else None

        self._probing.add(row.id)
        return self._job(Probe(row.architecture, self._space(row)[2], self.spec.seed), on_result)

    def _plan(self, row: StudyRow, step_seconds: float | None) -> None:
        outline, space, typical = self._space(row)
        per_epoch = epoch_steps(self.row, row.architecture, typical)
        self._open({row: plans.plan_search(self.spec, outline, space, per_epoch, step_seconds)})
        self._unplanned.remove(row)

    def _open(self, planned: dict[StudyRow, plans.StudyPlan]) -> None:
        for row, plan in planned.items():
            row.plan = plan.model_dump(mode="json")
        save(self.db, *planned)
        self.studies += [StudyRun(self.db, self.row, self.spec, row) for row in planned]

    # Stages

    def progress(self) -> None:
        """Close the studies that are done, open the later stage, and end the tuning."""
        self._cut_off_waiting()
        for study in self.studies:
            if study.running or self._may_start(study):
                continue
            if study.row.state not in ACTIVE:
                continue
            if study.completed or study.trials_left > 0:
                study.set_state(State.COMPLETED, OUT_OF_TIME if study.trials_left > 0 else None)
            else:
                study.set_state(State.FAILED, f"no trial completed: {self._commonest_end([study])}")
        if self._unplanned or any(s.running or s.row.state in ACTIVE for s in self.studies):
            return
        later = len(self.studies) > len(self._stage(Stage.SEARCH))
        if later or not self._has_result or not self._open_later_stage():
            self._finish()

    def _chosen(self) -> TrialRow:
        return self._choose([t for s in self._stage(Stage.SEARCH) for t in s.completed])

    def _choose(self, completed: list[TrialRow]) -> TrialRow:
        return choose(completed, by_error=self.spec.objective == "error")

    def _open_later_stage(self) -> bool:
        chosen, planned = self._chosen(), {}
        for study in self._stage(Stage.SEARCH):
            own, name = chosen.study_id == study.row.id, study.row.architecture
            if self.spec.protocol == "paper" and study.completed:
                trial = chosen if own else self._choose(study.completed)
                planned[new_study(self.row.id, name, Stage.FINE_TUNING)] = plans.plan_fine_tuning(
                    self.spec, study.plan, trial.config, trial.seconds
                )
            elif own and (
                final := plans.plan_final(
                    self.spec, chosen.config, chosen.total_steps, chosen.seconds, self.row.elapsed
                )
            ):
                planned[new_study(self.row.id, name, Stage.FINAL)] = final
        self._open(planned)
        return bool(planned)

    def _choice(self) -> dict[str, object] | None:
        if not self._has_result:
            return None
        chosen = self._chosen()
        name = next(s.row.architecture for s in self.studies if s.row.id == chosen.study_id)
        later = [s for s in self.studies if s.row.stage != Stage.SEARCH]
        longer = [t for s in later if s.row.architecture == name for t in s.completed]
        return describe_choice(chosen, longer)

    def settle(self) -> dict[str, object]:
        if self.row.state != State.PAUSED:  # a paused tuning's trials go on from their checkpoints
            ended = "was cancelled" if self.row.state == State.CANCELLED else "failed"
            self.cut_off(f"the tuning {ended}")
            self.db.artifacts.tidy(self.row.id, checkpoints=True)
        return {"chosen": self._choice()}

    def _finish(self) -> None:
        searches = self._stage(Stage.SEARCH)
        if self._has_result:
            by_time = any(study.trials_left > 0 for study in searches)
            reason = "the budget is spent" if by_time else "all trials have run"
            stopped = [s.row for s in searches if s.row.state == State.FAILED]
            reason += "".join(f"; {row.architecture} failed: {row.reason}" for row in stopped)
            self._end(State.COMPLETED, reason, chosen=self._choice())
        else:
            reason = f"no trial completed: {self._commonest_end(searches)}"
            self._end(State.FAILED, reason)

    def _commonest_end(self, studies: list[StudyRun]) -> str:
        reasons = Counter(t.reason for s in studies for t in page_of_trials(self.db, s.row.id))
        return str(max(reasons, key=reasons.__getitem__, default=OUT_OF_TIME))


def _time_taken(study: StudyRun) -> tuple[float, int]:
    """Studies get their shares of the workers' time, counting the trials that are under way."""
    seconds = study.seconds + len(study.running) * study.trial_seconds
    return seconds / surrogate_class(study.row.architecture).budget_share, study.started

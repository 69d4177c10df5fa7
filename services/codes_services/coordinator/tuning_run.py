"""A tuning from plan to chosen model: its stages, its clock, and which study goes next."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

from codes_core.search import plan as plans
from codes_core.search import spending
from codes_core.search.front import choose, knee, pareto_front
from codes_core.search.spec import MAX_TRIALS, TuningSpec
from codes_services.coordinator.allocation import neediest
from codes_services.coordinator.choice import best_model, describe_choice
from codes_services.coordinator.jobs import Devices, Job, Resources
from codes_services.coordinator.planner import Planner
from codes_services.coordinator.run import OUT_OF_TIME, Run
from codes_services.coordinator.study_run import CANCELLED, StudyRun
from codes_services.coordinator.timer import Timer
from codes_services.store.database import Database
from codes_services.store.runs import save
from codes_services.store.tables import ACTIVE, Stage, State, StudyRow, TrialRow, TuningRow
from codes_services.store.trials import page_of_trials
from codes_services.store.tunings import new_study, studies_of

_GRACE = 0.04  # of the budget, for trials that are under way when their stage's time ends


class TuningRun(Run):
    row: TuningRow

    def __init__(self, db: Database, row: TuningRow) -> None:
        self.spec = TuningSpec.model_validate(row.spec)
        super().__init__(db, row, self.spec.budget, self.spec.data)
        rows = studies_of(db, row.id)
        self.studies = [StudyRun(db, row, self.spec, study) for study in rows if study.plan]
        unplanned = [study for study in rows if not study.plan]
        self._planner = Planner(db, row, self.spec, unplanned, self._open)
        self._timer = Timer(db, row, self.spec)
        extension = row.extension or {"round": 0, "since": 0.0}
        self._round, self._since = extension["round"], extension["since"]

    @property
    def has_begun(self) -> bool:
        return bool(self.studies)

    # What may run

    def _stage(self, stage: Stage) -> list[StudyRun]:
        return [study for study in self.studies if study.row.stage == stage]

    @property
    def _has_result(self) -> bool:
        return any(study.completed for study in self.studies)

    @property
    def _search_end(self) -> float:
        """On the tuning's clock. An extension's time is shared out as the first budget was."""
        budget = self.spec.budget or math.inf
        return self._since + (budget - self._since) * plans.search_share(self.spec)

    def _seconds_left(self, study: StudyRun) -> float:
        """Until this study's trials should be done."""
        budget = self.spec.budget
        if budget is None:
            return math.inf
        # A study with no result yet may borrow from the later stage.
        searching = study.row.stage == Stage.SEARCH and study.completed
        return (self._search_end if searching else budget) - self.row.elapsed

    @property
    def _grace(self) -> float:
        return _GRACE * (self.spec.budget - self._since) if self.spec.budget else 0.0

    def _until_cut_off(self, study: StudyRun) -> float:
        if not self._has_result:
            return math.inf  # the user is owed one
        return self._seconds_left(study) + self._grace

    def _may_start(self, study: StudyRun) -> bool:
        if study.trials_left <= 0 or study.row.state == State.COMPLETED:
            return False
        if study.started == 0:
            if not self._has_result and self._seconds_left(study) <= 0:
                return not any(other.running for other in self.studies)
            return self._until_cut_off(study) > 0
        left = self._seconds_left(study)
        if study.row.stage == Stage.SEARCH and self._has_result and self.spec.budget:
            left = self._search_end - self.row.elapsed
        return left > (study.trial_seconds if self._has_result else 0)

    def demand(self) -> int:
        startable = sum(s.trials_left for s in self.studies if self._may_start(s))
        unplanned = len(self._planner.unplanned) * (self.spec.trials or MAX_TRIALS)
        wanted = startable + unplanned + sum(len(study.running) for study in self.studies)
        # Any slot may be the one with the device that times this tuning.
        return max(wanted, self.slots) if self._untimed else wanted

    @property
    def _untimed(self) -> int:
        return sum(study.untimed for study in self.studies)

    def _obstacle(self, resources: Resources) -> str | None:
        stuck = 0 < self._untimed == sum(len(study.running) for study in self.studies)
        if stuck and self._timer.device not in resources.devices:
            return f"waiting for a worker with {self._timer.device}, which times this tuning"
        return None

    def end_overdue(self, abort: Callable[[], None]) -> None:
        running = [study for study in self.studies if study.running]
        slack = max(2.0, self._grace)
        if running and all(self._until_cut_off(study) < -slack for study in running):
            abort()
            self._cut_off(OUT_OF_TIME)

    def next_job(self, devices: Devices) -> Job | None:
        if (probe := self._planner.next_probe(self.slots)) is not None:
            return self._job(*probe)
        self._cut_off_waiting()
        for study in self.studies:
            if (job := self._segment(study, devices)) is not None:
                return job
        chosen = neediest(
            self.spec, self._stage(Stage.SEARCH), filter(self._may_start, self.studies)
        )
        if chosen is None or self._untimed >= self.slots:
            return None
        chosen.set_state(State.RUNNING)
        chosen.start_trial()
        return self._segment(chosen, devices)

    def _segment(self, study: StudyRun, devices: Devices) -> Job | None:
        found = study.waiting and study.next_segment(self._until_cut_off(study), devices)
        return self._job(found[1], partial(study.record, found[0])) if found else None

    def _cut_off(self, reason: str) -> None:
        for study in self.studies:
            study.prune_all(reason)

    def _cut_off_waiting(self) -> None:
        for study in self.studies:
            if study.waiting and self._until_cut_off(study) <= 0:
                study.prune_all(OUT_OF_TIME, waiting_only=True)

    # Stages

    def _open(self, planned: dict[StudyRow, plans.StudyPlan]) -> None:
        for row, plan in planned.items():
            row.plan = plan.model_dump(mode="json") | {"round": self._round}
        save(self.db, *planned)
        self.studies += [StudyRun(self.db, self.row, self.spec, row) for row in planned]

    def progress(self) -> None:
        """Close the studies that are done, open the later stage, and end the tuning."""
        self._cut_off_waiting()
        for study in self.studies:
            if study.running or self._may_start(study) or study.row.state not in ACTIVE:
                continue
            if study.has_stalled:
                gain = f"under {spending.STALL_GAIN:.0%} to its log hypervolume"
                study.set_state(State.COMPLETED, f"its last {self.spec.stall} trials added {gain}")
            elif study.completed or study.trials_left > 0:
                study.set_state(State.COMPLETED, OUT_OF_TIME if study.trials_left > 0 else None)
            else:
                study.set_state(State.FAILED, f"no trial completed: {self._commonest_end([study])}")
        if self._planner.unplanned or any(s.running or s.row.state in ACTIVE for s in self.studies):
            return
        later = any(study.plan.round == self._round for study in self._later())
        if later or not self._has_result or not self._open_later_stage():
            self._finish()

    def _later(self) -> list[StudyRun]:
        return [study for study in self.studies if study.row.stage != Stage.SEARCH]

    def _longer(self, chosen: TrialRow) -> list[TrialRow]:
        """The later stage's complete trials that come from this one."""
        name = next(s.row.architecture for s in self.studies if s.row.id == chosen.study_id)
        return [
            trial
            for study in self._later()
            for trial in study.completed
            if study.row.architecture == name
            and (study.row.stage == Stage.FINE_TUNING or trial.config == chosen.config)
        ]

    def _chosen(self) -> TrialRow:
        return self._choose([t for s in self._stage(Stage.SEARCH) for t in s.completed])

    def _choose(self, completed: list[TrialRow]) -> TrialRow:
        return choose(completed, self.spec.objective == "error", self.spec.bounds)

    def _open_later_stage(self) -> bool:
        chosen, planned = self._chosen(), {}
        for study in self._stage(Stage.SEARCH):
            own, name = chosen.study_id == study.row.id, study.row.architecture
            if self.spec.protocol == "paper" and study.completed:
                trial = chosen if own else self._choose(study.completed)
                planned[new_study(self.row.id, name, Stage.FINE_TUNING)] = plans.plan_fine_tuning(
                    self.spec, study.plan, trial.config, trial.seconds
                )
            elif own and not self._longer(chosen):
                trained = (chosen.config, chosen.total_steps, chosen.seconds)
                if final := plans.plan_final(self.spec, *trained, self.row.elapsed):
                    planned[new_study(self.row.id, name, Stage.FINAL, self._round)] = final
        self._open(planned)
        return bool(planned)

    def _choice(self) -> dict[str, object] | None:
        if not self._has_result:
            return None
        # After an extension, an earlier choice may still have the better model.
        earlier = self.row.chosen["trial"] if self.row.chosen else None
        trials = [t for s in self._stage(Stage.SEARCH) for t in s.completed]
        rivals = [t for t in trials if [t.study_id, t.number] == earlier and self._longer(t)]
        models = {
            best_model(t, self._longer(t), self.spec.bounds): t for t in [*rivals, self._chosen()]
        }
        chosen = models[self._choose(list(models))]
        bend = chosen if self.spec.objective == "error" else knee(pareto_front(trials))
        return describe_choice(chosen, self._longer(chosen), self.spec.bounds, bend)

    def settle(self) -> dict[str, object]:
        """Act on a pause, a cancel or a failure, and give the changes to the tuning's row."""
        if self.row.state != State.PAUSED:  # a paused tuning's trials go on from their checkpoints
            self._cut_off(CANCELLED if self.row.state == State.CANCELLED else "the tuning failed")
            self.db.artifacts.tidy(self.row.id, checkpoints=True)
        return {"chosen": self._choice()}

    def _finish(self) -> None:
        searches = self._stage(Stage.SEARCH)
        if self._has_result:
            by_time = any(study.trials_left > 0 for study in searches)
            reason = "the budget is spent" if by_time else "all trials have run"
            if stalled := [s.row.architecture for s in searches if s.has_stalled]:
                stall = f"the hypervolume of {', '.join(stalled)} stalled"
                reason = stall if len(stalled) == len(searches) else f"{reason}; {stall}"
            if short := [s.row.architecture for s in searches if s.plan.shortened]:
                reason += f"; trials of {', '.join(short)} were shortened to half of the budget"
            stopped = [s.row for s in searches if s.row.state == State.FAILED]
            reason += "".join(f"; {row.architecture} failed: {row.reason}" for row in stopped)
            self._end(State.COMPLETED, reason, chosen=self._choice())
        else:
            reason = f"no trial completed: {self._commonest_end(searches)}"
            self._end(State.FAILED, reason)

    def _commonest_end(self, studies: list[StudyRun]) -> str:
        reasons = Counter(t.reason for s in studies for t in page_of_trials(self.db, s.row.id))
        return str(max(reasons, key=reasons.__getitem__, default=OUT_OF_TIME))

"""A planned study's trials: starting them, and recording what their segments bring."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from codes_core.search import paper
from codes_core.search.front import pareto_front
from codes_core.search.halving import RUNGS
from codes_core.search.plan import StudyPlan
from codes_core.search.pruning import RuntimeLimit
from codes_core.search.spec import MAX_TRIALS, TuningSpec
from codes_core.search.spending import has_stalled
from codes_core.surrogates.batches import steps_per_epoch
from codes_core.surrogates.registry import surrogate_class
from codes_core.tasks.segment import Segment
from codes_core.tasks.task import Outcome
from codes_services.coordinator.jobs import MAX_LOSSES, Devices, Lost, store_files
from codes_services.coordinator.proposals import EARLY_LATENCY, Proposals
from codes_services.coordinator.search import Search
from codes_services.coordinator.timer import Timer
from codes_services.store.database import Database
from codes_services.store.runs import save
from codes_services.store.tables import Stage, State, StudyRow, TrialRow, TrialState, TuningRow
from codes_services.store.trials import page_of_trials

log = logging.getLogger(__name__)

MAX_FAILURES_IN_A_ROW = 25
CANCELLED = "the tuning was cancelled"


def epoch_steps(tuning: TuningRow, architecture: str, config: dict[str, object]) -> int:
    surrogate = surrogate_class(architecture)
    shape = (tuning.dataset["trajectories"]["train"], tuning.dataset["n_timesteps"])
    return steps_per_epoch(surrogate, surrogate.config_class.parse(config).batch_size, shape)


class StudyRun:
    """Our row is always written before Optuna is told, so the two can be reconciled."""

    def __init__(self, db: Database, tuning: TuningRow, spec: TuningSpec, row: StudyRow) -> None:
        self.db, self.tuning, self.spec, self.row = db, tuning, spec, row
        self.plan = StudyPlan.model_validate(row.plan)
        self.timer = Timer(db, tuning, spec)
        self.proposals = Proposals(row.architecture, spec, self.plan)
        self.search = Search(db, row, spec, self.plan, self.proposals.propose)
        trials = {trial.number: trial for trial in page_of_trials(db, row.id)}
        self.started = len(trials)
        self.seconds = sum(trial.seconds for trial in trials.values())
        self.running = {n: t for n, t in trials.items() if t.state == TrialState.RUNNING}
        self.waiting = list(self.running)  # those with no segment on a worker
        self.completed: list[TrialRow] = []
        self.milestones: list[TrialRow] = []  # the trials that were on the front when they ended
        self.has_stalled = False
        self._complete_seconds = 0.0
        self._failures_in_a_row = 0
        self._second_tries = 0  # of a longer training that was cancelled and then resumed
        self._limit: RuntimeLimit | None = None
        ended = [trial for trial in trials.values() if trial.position is not None]
        for trial in sorted(ended, key=lambda trial: trial.position or 0):
            self._count(trial)
        for trial in self.running.values():
            self.proposals.note(trial)
        for number in self.search.open_numbers:
            if number not in trials:
                self._adopt(number)
            elif number not in self.running:
                self._tell(trials[number])

    @property
    def trials_left(self) -> int:
        if self.row.state == State.FAILED or self.has_stalled:
            return 0
        return (self.plan.trials or MAX_TRIALS) + self._second_tries - self.started

    @property
    def trial_seconds(self) -> float:
        """What the next trial is expected to take."""
        done = len(self.completed)
        return self._complete_seconds / done if done else self.plan.trial_seconds

    def start_trial(self) -> None:
        self._adopt(self.search.ask())

    def _adopt(self, number: int) -> None:
        params, config = self.search.draw(number)
        steps = self.plan.steps
        if self.plan.epochs:
            steps = self.plan.epochs * epoch_steps(self.tuning, self.row.architecture, config)
        trial = TrialRow(
            study_id=self.row.id, number=number, params=params, config=config, total_steps=steps
        )
        save(self.db, trial)
        self.proposals.note(trial)
        self.started += 1
        self.running[number] = trial
        self.waiting.append(number)

    @property
    def untimed(self) -> int:
        """How many trials are trained, and wait for a worker that may time them."""
        return sum(self.running[n].step >= self.running[n].total_steps for n in self.waiting)

    def next_segment(
        self, seconds_left: float, devices: Devices
    ) -> tuple[TrialRow, Segment] | None:
        """Of the first waiting trial that a worker with these devices can advance."""
        timing = self.timer.timing(devices, self.plan.trial_seconds)
        trials = (self.running[number] for number in self.waiting)
        if (trial := next((t for t in trials if timing or t.step < t.total_steps), None)) is None:
            return None
        self.waiting.remove(trial.number)
        checkpoint, searching = self._checkpoint(trial), self.row.stage == Stage.SEARCH
        needs_latency = self._uses_halving or (self.spec.max_latency is not None and searching)
        if timing is not None and not (searching and self.completed):
            timing = replace(timing, max_latency=None)  # so that there is a model to hand over
        return trial, Segment(
            self.row.architecture,
            trial.config,
            self.spec.seed,
            total_steps=trial.total_steps,
            checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
            max_seconds=min(self.db.settings.segment_time, seconds_left),
            rungs=RUNGS if self._uses_hyperband or self._uses_halving else (),
            runtime_limit=self._limit,
            timing=timing,
            time_early=needs_latency and EARLY_LATENCY not in trial.metrics,
        )

    @property
    def _prunes(self) -> bool:
        return self.spec.pruning and self.row.stage != Stage.FINAL

    @property
    def _uses_hyperband(self) -> bool:
        return self._prunes and self.spec.objective == "error"

    @property
    def _uses_halving(self) -> bool:
        return self._prunes and self.spec.is_default_search

    def record(self, trial: TrialRow, result: Outcome | Lost, seconds: float) -> None:
        """`seconds` is the time since the segment was sent, for a worker that cannot say."""
        model = self.db.artifacts.model(self.tuning.id, self.row.id, trial.number)
        store_files(result, model, self._checkpoint(trial))
        spent = seconds if isinstance(result, Lost) else result.seconds
        trial.seconds += spent
        self.seconds += spent
        if isinstance(result, Lost):
            trial.losses += result.weight
            if trial.losses >= MAX_LOSSES:
                return self.end(trial, TrialState.FAILED, result.verdict)
        elif result.error is not None:
            return self.end(trial, TrialState.FAILED, result.error)
        else:
            objection = self._take_progress(trial, result)
            if result.model is not None:
                return self._complete(trial, result)
            if objection is not None:
                return self.end(trial, TrialState.PRUNED, objection)
        save(self.db, trial)
        self.waiting.append(trial.number)
        return None

    def _take_progress(self, trial: TrialRow, outcome: Outcome) -> str | None:
        """Returns why the trial should be pruned, if it should."""
        points = outcome.curve[len(trial.curve) :]
        trial.step, trial.curve, trial.losses = outcome.step, outcome.curve, 0
        trial.training_seconds = outcome.training_seconds
        if outcome.model is None and "latency" in outcome.metrics:
            trial.metrics = {EARLY_LATENCY: (latency := self.timer.latency(outcome.metrics, False))}
            if outcome.too_slow:
                return f"before any training, it took {latency * 1e6:.3g} µs per row: too long"
        if points and self._uses_halving and "rung" in points[-1] and outcome.model is None:
            return self.proposals.objection(trial, points[-1]["rung"])
        if points and self._uses_hyperband:
            behind = self.search.should_prune(trial, list(points))
            if points[-1]["mlae"] is None:
                return "its validation mLAE is not finite"
            if behind:
                return f"Hyperband: behind other trials at step {points[-1]['step']}"
        if points and self._limit is not None:
            return self._limit.objection(points[-1], trial.total_steps)
        return None

    def _complete(self, trial: TrialRow, outcome: Outcome) -> None:
        trial.metrics = outcome.metrics | {"latency": self.timer.latency(outcome.metrics, True)}
        trial.lae99, trial.latency = trial.metrics["lae99"], trial.metrics["latency"]
        if self.tuning.dataset["error_unit"] == "dex":
            trial.lae99 = min(trial.metrics["lae99"], paper.LARGEST_LAE99)
        self.end(trial, TrialState.COMPLETE, f"trained for all {trial.total_steps} steps")

    def end(self, trial: TrialRow, state: TrialState, reason: str) -> None:
        trial.state, trial.reason = state, reason
        trial.position = self.started - len(self.running)
        save(self.db, trial)
        del self.running[trial.number]
        self._tell(trial)
        self._count(trial)
        where = {"run": self.tuning.id, "study": self.row.name, "trial": trial.number}
        log.info("%s", reason, extra=where | {"state": state})

    def prune_all(self, reason: str, waiting_only: bool = False) -> None:
        for number in list(self.waiting if waiting_only else self.running):
            self.end(self.running[number], TrialState.PRUNED, reason)
        self.waiting.clear()

    def set_state(self, state: State, reason: str | None = None) -> None:
        if self.row.state not in (state, State.FAILED):
            self.row.state, self.row.reason = state, reason
            save(self.db, self.row)

    def _tell(self, trial: TrialRow) -> None:
        self._checkpoint(trial).unlink(missing_ok=True)
        self.search.tell(trial)

    def _count(self, trial: TrialRow) -> None:
        self.proposals.note(trial)
        self._second_tries += self.row.stage == Stage.FINAL and trial.reason == CANCELLED
        failed = trial.state == TrialState.FAILED
        self._failures_in_a_row = self._failures_in_a_row + 1 if failed else 0
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW and self.trials_left:
            reason = f"{MAX_FAILURES_IN_A_ROW} trials in a row failed: {trial.reason}"
            self.set_state(State.FAILED, reason)
        if trial.state == TrialState.COMPLETE:
            self._count_complete(trial)
        if self.spec.stall and self.row.stage == Stage.SEARCH:
            before = (trial.position or 0) + 1 - self.spec.stall
            earlier = [t for t in self.milestones if (t.position or 0) < before]
            self.has_stalled = before >= self.plan.first and has_stalled(earlier, self.milestones)

    def _count_complete(self, trial: TrialRow) -> None:
        self.completed.append(trial)
        if trial in pareto_front([*self.milestones, trial]):
            self.milestones.append(trial)
        self._complete_seconds += trial.seconds
        papers = (self.spec.protocol, self.spec.objective) == ("paper", "pareto")
        if self._limit is None and papers and self._prunes:
            durations = [done.curve[-1]["seconds"] for done in self.completed]
            self._limit = RuntimeLimit.after(durations, self.plan.trials or 0)

    def _checkpoint(self, trial: TrialRow) -> Path:
        return self.db.artifacts.checkpoint(self.tuning.id, self.row.id, trial.number)

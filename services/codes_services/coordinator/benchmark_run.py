"""A benchmark from its trainings to its report. A stage is done once its file is there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from codes_core.benchmark import pacing
from codes_core.benchmark.spec import BenchmarkSpec
from codes_core.benchmark.tasks import Conclude, Examine
from codes_core.files import write_file
from codes_core.tasks.task import Outcome, Task
from codes_services.coordinator.jobs import Devices, Job, Losses, Lost, OnResult
from codes_services.coordinator.run import Run
from codes_services.coordinator.trainings import Trainings
from codes_services.store.database import Database
from codes_services.store.tables import BenchmarkRow, State, TrainingRow, TrainingState

_EARLIEST_END = 0.5  # of training, as a share of the budget, however long scoring and drawing take
_SLACK = 0.94
_REPORT = -1  # beside the main trainings' numbers, which stand for their examinations


class BenchmarkRun(Run):
    row: BenchmarkRow

    def __init__(self, db: Database, row: BenchmarkRow) -> None:
        self.spec = BenchmarkSpec.model_validate(row.spec)
        super().__init__(db, row, self.spec.budget, self.spec.data)
        self.trainings = Trainings(db, row, self.spec)
        self._test_rows = row.dataset["trajectories"]["test"] * row.dataset["n_timesteps"]
        self._out: set[int] = set()
        self._losses = Losses()
        self._errors: dict[int, str] = {}

    @property
    def has_begun(self) -> bool:
        return any(row.pace for row in self.trainings.rows)

    # Time

    def _examining_seconds(self, main: TrainingRow) -> float:
        rows = self.trainings.of(main.architecture)
        members = sum(row.modality == "ensemble" for row in rows)
        size = (self._test_rows, self.row.dataset["n_quantities"])
        return pacing.examining_seconds(self.trainings.pace(main), len(rows), members, *size)

    def _concluding_seconds(self) -> float:
        mains = [main for main in self.trainings.mains.values() if main.pace]
        return pacing.concluding_seconds(list(map(self.trainings.pace, mains)), self._test_rows)

    def _training_seconds_left(self) -> float:
        if self.budget is None:
            return math.inf
        each = [self._examining_seconds(m) for m in self.trainings.mains.values() if m.pace]
        reserve = max([*each, sum(each) / max(1, self.slots)]) + self._concluding_seconds()
        end = max(self.budget - reserve, _EARLIEST_END * self.budget)
        return end - self.row.elapsed

    # Jobs

    def _trained(self) -> list[TrainingRow]:
        return [m for m in self.trainings.mains.values() if m.state == TrainingState.COMPLETE]

    def _unexamined(self) -> list[TrainingRow]:
        return [
            main
            for main in self._trained()
            if main.number not in self._errors
            and not self.db.artifacts.examination(self.row.id, main.number).exists()
        ]

    def demand(self) -> int:
        return max(1, len(self.trainings.open) + len(self._unexamined()))

    def next_job(self, devices: Devices) -> Job | None:
        found = next(self._tasks(), None)
        return found and self._job(*found)

    def _tasks(self) -> Iterator[tuple[Task, OnResult]]:
        trainings = self.trainings
        if trainings.ungauged:
            yield from trainings.gauges()
            return
        left = self._training_seconds_left()
        trainings.size(_SLACK * left, self.slots)
        yield from trainings.segments(left, self.slots)
        busy = {row.architecture for row in trainings.open}
        for main in sorted(self._unexamined(), key=self._examining_seconds, reverse=True):
            if main.architecture not in busy and main.number not in self._out:
                yield self._send(main.number, self._examine(main))
        # Alone, since it times the models.
        if not (busy or self._out or self._unexamined() or self._outcome()):
            yield self._send(_REPORT, self._conclude())

    def _send(self, key: int, task: Task) -> tuple[Task, OnResult]:
        self._out.add(key)
        return task, partial(self._record, key)

    def _examine(self, main: TrainingRow) -> Examine:
        models = tuple(
            (row.modality, row.setting, self.trainings.model(row).read_bytes())
            for row in self.trainings.of(main.architecture)
            if row.state == TrainingState.COMPLETE
        )
        return Examine(self._examining_seconds(main), self.spec, models)

    def _conclude(self) -> Conclude:
        examined = {
            main.architecture: (
                self.db.artifacts.examination(self.row.id, main.number).read_bytes(),
                self.trainings.model(main).read_bytes(),
            )
            for main in self._trained()
            if main.number not in self._errors
        }
        about = {
            "name": self.row.name,
            "dataset": self.spec.dataset,
            "command": f"codes benchmark {self.spec.dataset} --config config.yaml --out DIR",
            "spec": self._repeatable_spec(),
            "elapsed": self.row.elapsed,
            "failures": self._failures(),
            "tuning": self.row.source,
        }
        return Conclude(self._concluding_seconds(), about, examined)

    def _repeatable_spec(self) -> dict[str, Any]:
        """With the configurations and lengths that were used, in place of where they came from."""
        mains, spec = self.trainings.mains, self.spec
        sources = {"dataset", "tuning", "preset", "budget", "model_time", "gpus_per_trial"}
        used: dict[str, Any] = {"configs": {name: main.config for name, main in mains.items()}}
        if not spec.epochs:
            used["steps"] = {name: main.total_steps or 1 for name, main in mains.items()}
        return spec.model_dump(mode="json", exclude=sources, exclude_none=True) | used

    def _failures(self) -> list[dict[str, Any]]:
        return [
            {"architecture": row.architecture, "modality": row.modality, "setting": row.setting}
            | {"reason": reason}
            for row in self.trainings.rows
            if (reason := self._errors.get(row.number) or row.reason)
        ]

    def _record(self, key: int, result: Outcome | Lost, seconds: float) -> None:
        if isinstance(result, Lost):
            if self._losses.are_too_many(key, result):
                self._errors[key] = result.verdict
        elif result.content is None:
            self._errors[key] = f"it could not be scored: {result.error}"
        elif key == _REPORT:
            write_file(self.db.artifacts.report(self.row.id), result.content)
        else:
            write_file(self.db.artifacts.examination(self.row.id, key), result.content)
        self._out.discard(key)

    # The end

    def _outcome(self) -> tuple[State, str] | None:
        failures = self._failures()
        if self.db.artifacts.report(self.row.id).exists():
            return State.COMPLETED, "the report is ready" + (
                f"; {len(failures)} of its models failed or were cut short" if failures else ""
            )
        if _REPORT in self._errors:
            return State.FAILED, self._errors[_REPORT]
        if not self.trainings.open and all(m.number in self._errors for m in self._trained()):
            return State.FAILED, f"no model is left: {failures[0]['reason']}"
        return None

    def progress(self) -> None:
        if (outcome := self._outcome()) is not None:
            self._end(*outcome)

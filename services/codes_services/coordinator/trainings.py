"""A benchmark's trainings: measuring their pace, sizing them, and recording their segments."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from codes_core.benchmark import pacing
from codes_core.benchmark.spec import BenchmarkSpec
from codes_core.benchmark.tasks import Gauge
from codes_core.benchmark.trainings import MAIN
from codes_core.data.dataset import Thinning
from codes_core.surrogates.batches import steps_per_epoch
from codes_core.surrogates.registry import surrogate_class
from codes_core.tasks.segment import Segment
from codes_core.tasks.task import Outcome, Task
from codes_services.coordinator.jobs import MAX_LOSSES, Lost, OnResult, store_files
from codes_services.coordinator.run import OUT_OF_TIME
from codes_services.store.benchmarks import trainings_of
from codes_services.store.database import Database
from codes_services.store.runs import save
from codes_services.store.tables import BenchmarkRow, TrainingRow, TrainingState

_SHORTEST_SECONDS = 0.05
_SHRINK_BELOW = 0.95  # a smaller shortfall is left to the slack, so that models stay comparable


class Trainings:
    def __init__(self, db: Database, benchmark: BenchmarkRow, spec: BenchmarkSpec) -> None:
        self.db, self.benchmark, self.spec = db, benchmark, spec
        self.rows = list(trainings_of(db, benchmark.id))
        self.mains = {row.architecture: row for row in self.rows if row.modality == MAIN}
        self.out: set[int] = set()  # the numbers of those that have a job on a worker

    @property
    def open(self) -> list[TrainingRow]:
        unfinished = (TrainingState.QUEUED, TrainingState.RUNNING)
        return [row for row in self.rows if row.state in unfinished]

    def of(self, architecture: str) -> list[TrainingRow]:
        return [row for row in self.rows if row.architecture == architecture]

    def pace(self, row: TrainingRow) -> pacing.Pace:
        return pacing.Pace.model_validate(row.pace or self.mains[row.architecture].pace)

    def model(self, row: TrainingRow) -> Path:
        return self.db.artifacts.model(self.benchmark.id, 0, row.number)

    def _checkpoint(self, row: TrainingRow) -> Path:
        return self.db.artifacts.checkpoint(self.benchmark.id, 0, row.number)

    # Before training

    @property
    def ungauged(self) -> list[TrainingRow]:
        return [r for r in self.open if r.modality in (MAIN, "batch_size") and r.pace is None]

    def gauges(self) -> Iterator[tuple[Task, OnResult]]:
        rough = self.spec.model_time or (self.spec.budget or 0) / len(self.rows)
        for row in self.ungauged:
            if row.number not in self.out:
                self.out.add(row.number)
                seconds = min(max(0.03 * rough, 0.1), 3.0)
                yield (
                    Gauge(row.architecture, row.config, row.seed, seconds),
                    partial(self._record, row),
                )

    def size(self, seconds_left: float, slots: int) -> None:
        """Fix the steps. Thinned data gets the main model's, so that only the data differs."""
        spec, rows = self.spec, [row for row in self.open if row.total_steps is None]
        for row in rows:
            if spec.epochs:
                about = self.benchmark.dataset
                whole = (about["trajectories"]["train"], about["n_timesteps"])
                shape = Thinning.of(row.modality, row.setting).shape(*whole)
                batch_size, surrogate = row.config["batch_size"], surrogate_class(row.architecture)
                row.total_steps = spec.epochs * steps_per_epoch(surrogate, batch_size, shape)
                continue
            if spec.steps:
                steps = spec.steps.get(row.architecture) or spec.steps["all"]
                # Smaller batches get more steps, to see as much data.
                main_batch = self.mains[row.architecture].config["batch_size"]
                row.total_steps = steps * main_batch // row.config["batch_size"]
                continue
            seconds = spec.model_time or pacing.seconds_each(seconds_left, len(rows), slots)
            row.total_steps = math.ceil(
                max(seconds, _SHORTEST_SECONDS) / self.pace(row).step_seconds
            )
        if rows:
            save(self.db, *rows)

    # Training

    def _seconds_needed(self, row: TrainingRow) -> float:
        main = self.mains[row.architecture]
        known = next((r for r in (row, main) if r.step and r.config == row.config), None)
        per_step = (
            known.seconds / known.step if known else pacing.MONITORING * self.pace(row).step_seconds
        )
        return ((row.total_steps or 0) - row.step) * per_step

    def segments(self, seconds_left: float, slots: int) -> Iterator[tuple[Task, OnResult]]:
        """A training that meets the end of `seconds_left` gives its model as it is then."""
        for row in [row for row in self.open if row.number not in self.out]:
            if row.state == TrainingState.QUEUED:
                # A main model that had no training would stand in the report as a poor one.
                first = all(main.state == TrainingState.QUEUED for main in self.mains.values())
                is_needed = row.modality == MAIN and (first or not self.spec.has_length)
                if seconds_left <= 0 and not is_needed:
                    self._end(row, TrainingState.FAILED, OUT_OF_TIME)
                    continue
                self._shrink(row, seconds_left, slots)
                row.state = TrainingState.RUNNING
                save(self.db, row)
            self.out.add(row.number)
            checkpoint, length = self._checkpoint(row), self.db.settings.segment_time
            segment = Segment(
                row.architecture,
                row.config,
                row.seed,
                total_steps=row.total_steps or 1,
                checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
                max_seconds=min(length, max(seconds_left, _SHORTEST_SECONDS)),
                is_last=seconds_left <= length,
                thinning=Thinning.of(row.modality, row.setting),
                scored=False,
            )
            yield segment, partial(self._record, row)

    def _shrink(self, row: TrainingRow, seconds_left: float, slots: int) -> None:
        """Where the lengths were our choice and proved too long, shorten those yet to start."""
        if self.spec.has_length or row.modality == MAIN:
            return
        waiting = [other for other in self.open if other.state == TrainingState.QUEUED]
        mean = sum(map(self._seconds_needed, waiting)) / len(waiting)
        share = seconds_left / math.ceil(len(waiting) / slots) / max(mean, 1e-9)
        if share < _SHRINK_BELOW:
            row.total_steps = math.ceil(share * (row.total_steps or 1))

    def _record(self, row: TrainingRow, result: Outcome | Lost, seconds: float) -> None:
        store_files(result, self.model(row), self._checkpoint(row))
        self.out.discard(row.number)
        if isinstance(result, Lost):
            row.losses += result.weight
            if row.losses >= MAX_LOSSES:
                return self._end(row, TrainingState.FAILED, result.verdict)
        elif result.error is not None:
            return self._end(row, TrainingState.FAILED, result.error)
        elif row.total_steps is None:
            row.pace, row.losses = dict(result.metrics), 0
        else:
            row.step, row.seconds, row.losses = result.step, row.seconds + result.seconds, 0
            if result.model is not None:
                cut = f"{OUT_OF_TIME} at step {row.step:,} of {row.total_steps:,}"
                return self._end(
                    row, TrainingState.COMPLETE, cut if row.step < row.total_steps else None
                )
        return save(self.db, row)

    def _end(self, row: TrainingRow, state: TrainingState, reason: str | None) -> None:
        row.state, row.reason = state, reason
        lost = state == TrainingState.FAILED and row.modality == MAIN
        others = [o for o in self.open if o.architecture == row.architecture] if lost else []
        # Variants mean nothing without their main model.
        others = [other for other in others if other.number not in self.out]
        for other in others:
            other.state, other.reason = state, "its main model failed"
        save(self.db, row, *others)
        self._checkpoint(row).unlink(missing_ok=True)

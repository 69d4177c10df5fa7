"""What the coordinator needs of any piece of work that users queue: its clock and its jobs."""

from __future__ import annotations

import logging
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from codes_core.data.options import DataOptions
from codes_core.tasks.task import Outcome, Task
from codes_services.coordinator.jobs import Devices, Job, Lost, OnResult, Resources
from codes_services.disk import is_disk_full
from codes_services.store.database import Database
from codes_services.store.runs import change_run
from codes_services.store.tables import ACTIVE, RunRow, State

log = logging.getLogger(__name__)

OUT_OF_TIME = "the budget ran out"
_DISK_FULL = "waiting for space: the artifact disk is full"


class Run(ABC):
    def __init__(
        self, db: Database, row: RunRow, budget: float | None, options: DataOptions
    ) -> None:
        self.db, self.row, self.budget, self.options = db, row, budget, options
        self.dataset = db.artifacts.dataset(row.dataset["digest"]) if row.dataset else None
        self.ended = False
        self.served = 0.0  # workers' seconds, for fair shares
        self.slots = 0
        self._unsaved: deque[Callable[[], None]] = deque()
        self._ticked = time.monotonic()
        self._stored = -math.inf

    @property
    def gpus(self) -> float:
        return self.row.gpus_per_trial or 0.0

    @property
    def disk_is_full(self) -> bool:
        return bool(self._unsaved)

    @property
    def can_work(self) -> bool:
        return self.slots > 0 and not self.disk_is_full

    def _obstacle(self, resources: Resources) -> str | None:
        return None

    def charge(self, seconds: float) -> None:
        """Count start-up against the budget, but never so much that no work is left."""
        self.row.elapsed += min(seconds, 0.25 * (self.budget or math.inf))

    def tick(self, resources: Resources, obstacle: Callable[[float], str | None]) -> None:
        """Move the clock, which stands still while something keeps this run from working."""
        row, now = self.row, time.monotonic()
        if row.gpus_per_trial is None and resources.slots(0):
            row.gpus_per_trial = float(resources.has_gpu)
            self._store(gpus_per_trial=row.gpus_per_trial)
        self.slots = resources.slots(self.gpus)
        self._save_results()
        reason = (
            _DISK_FULL if self.disk_is_full else obstacle(self.gpus) or self._obstacle(resources)
        )
        row.elapsed += 0 if reason else now - self._ticked
        self._ticked = now
        state = State.QUEUED if reason and not self.has_begun else State.RUNNING
        if (state, reason) != (row.state, row.reason) or now - self._stored >= 1:
            row.state, row.reason = state, reason
            self._store(state=state, reason=reason)

    def take(self, job: Job, result: Outcome | Lost) -> None:
        """Record a result. Where the disk has no room for it, it waits in memory."""
        seconds = time.monotonic() - job.started
        self.served += seconds
        self._unsaved.append(lambda: job.on_result(result, seconds))
        self._save_results()

    def _save_results(self) -> None:
        while self._unsaved:
            try:
                self._unsaved[0]()
            except OSError as error:
                if not is_disk_full(error):
                    raise
                if self.row.reason != _DISK_FULL:
                    log.warning("%s: %s", self.row.id, _DISK_FULL)
                return
            self._unsaved.popleft()

    def _store(self, **values: object) -> bool:
        """Says whether the run is still active: a user may just have paused it."""
        self._stored = time.monotonic()
        return change_run(self.db, self.row.id, ACTIVE, elapsed=self.row.elapsed, **values)

    def _end(self, state: State, reason: str, **values: object) -> None:
        self.ended = True
        if self._store(state=state, reason=reason, **values):
            self.db.artifacts.tidy(self.row.id, checkpoints=state == State.COMPLETED)
            log.info("%s: %s", state, reason, extra={"run": self.row.id})

    def _job(self, task: Task, on_result: OnResult) -> Job:
        return Job(task, self.dataset, self.options, on_result, self.row.id)

    @property
    @abstractmethod
    def has_begun(self) -> bool: ...

    @abstractmethod
    def demand(self) -> int:
        """How many workers this run could use now."""

    @abstractmethod
    def next_job(self, devices: Devices) -> Job | None: ...

    def end_overdue(self, abort: Callable[[], None]) -> None:  # noqa: B027
        """End jobs that the budget wanted back long ago. `abort` takes all off their workers."""

    @abstractmethod
    def progress(self) -> None:
        """Go on to the next stage, or end, where the present one is done."""

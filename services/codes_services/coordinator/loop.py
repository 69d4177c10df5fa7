"""The coordinator: lead while holding the lock, and keep every worker busy."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from optuna.exceptions import StorageInternalError
from sqlalchemy.exc import SQLAlchemyError

from codes_services.coordinator.pool import Pool
from codes_services.coordinator.settle import LEADER_LOCK, settle
from codes_services.coordinator.tuning_run import OUT_OF_TIME, TuningRun
from codes_services.store import status
from codes_services.store.database import Database
from codes_services.store.tables import ACTIVE, State
from codes_services.store.tunings import change_tuning, needing_coordinator

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_BEAT_SECONDS = 2.0
_DATABASE_ERRORS = (SQLAlchemyError, StorageInternalError)


class Coordinator:
    """With `only`, it runs that one tuning, and counts the time since `since` against it."""

    def __init__(
        self, db: Database, pool: Pool, only: str | None = None, since: float | None = None
    ) -> None:
        self.db, self.pool, self.only, self.since = db, pool, only, since
        self._lock = db.lock(LEADER_LOCK)
        self._runs: dict[str, TuningRun] = {}
        self._polled = self._beaten = -math.inf

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                if self._lock.try_acquire():
                    self._lead(stopping)
                else:
                    self.since = None  # waiting for another coordinator costs no budget
            except _DATABASE_ERRORS as error:
                log.warning("lost the database, and will start again from it: %s", error)
            finally:
                self._runs.clear()
                self.pool.release()
                self._lock.release()
            stopping.wait(1.0)

    def _lead(self, stopping: threading.Event) -> None:
        log.info("leading")
        while not stopping.is_set():
            if time.monotonic() - self._polled >= _POLL_SECONDS:
                self._poll()
            for run in list(self._runs.values()):
                with self._failing_alone(run.row.id):
                    self._tend(run)
            demand: Counter[float] = Counter()
            for run in self._runs.values():
                demand[run.gpus] += run.demand()
            self.pool.resize(demand)
            self._dispatch()
            results = self.pool.collect(_POLL_SECONDS)
            self._lock.check()
            for job, result in results:
                if job.owner in self._runs:
                    with self._failing_alone(job.owner):
                        job.on_result(result, time.monotonic() - job.started)
        self._poll()  # a pause may have come just before the stop
        with suppress(SQLAlchemyError):
            status.sign_off(self.db)

    def _poll(self) -> None:
        """Take up what users have asked for since the last look."""
        self._polled = time.monotonic()
        for row in needing_coordinator(self.db):
            with self._failing_alone(row.id):
                if not row.settled:
                    self._drop(row.id)
                    settle(self.db, row)
                elif row.id not in self._runs and self.only in (None, row.id):
                    self._runs[row.id] = run = TuningRun(self.db, row)
                    if self.since is not None:
                        run.charge(time.time() - self.since)
                        self.since = None
        self.pool.keep_datasets({run.dataset for run in self._runs.values()})
        if self._polled - self._beaten >= _BEAT_SECONDS:
            self._beaten = self._polled
            status.beat(self.db, self.pool.resources.slots(0), len(self.pool.jobs()))

    def _tend(self, run: TuningRun) -> None:
        run.tick(self.pool.resources)
        if run.overdue:
            self.pool.abort(run.row.id)
            for study in run.studies:
                study.prune_all(OUT_OF_TIME)
        run.progress()
        if run.ended:
            self._drop(run.row.id)

    def _dispatch(self) -> None:
        """Give each free worker to the tuning that has the fewest."""
        busy = Counter(job.owner for job in self.pool.jobs())
        spent: set[str] = set()
        for worker in self.pool.idle():
            runs = [r for r in self._runs.values() if r.gpus == worker.gpus]
            for run in sorted(runs, key=lambda run: (busy[run.row.id], run.last_served)):
                if run.row.id in spent:
                    continue
                with self._failing_alone(run.row.id):
                    if (job := run.next_job()) is not None:
                        self.pool.submit(worker, job)
                        busy[run.row.id] += 1
                        run.last_served = time.monotonic()
                        break
                spent.add(run.row.id)

    def _drop(self, tuning_id: str) -> None:
        self._runs.pop(tuning_id, None)
        self.pool.abort(tuning_id)

    @contextmanager
    def _failing_alone(self, tuning_id: str) -> Iterator[None]:
        """An error in one tuning ends that tuning, with its cause, and no other."""
        try:
            yield
        except _DATABASE_ERRORS:
            raise
        except Exception as error:
            log.exception("tuning %s failed", tuning_id)
            self._drop(tuning_id)
            reason = f"{type(error).__name__}: {error}"
            failed = {"state": State.FAILED, "reason": reason, "settled": False}
            if not change_tuning(self.db, tuning_id, ACTIVE, **failed):
                change_tuning(self.db, tuning_id, list(State), settled=True)

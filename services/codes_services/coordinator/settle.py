"""Acting on a user's pause, cancel or delete. The caller holds the coordinator's lock."""

from __future__ import annotations

from contextlib import suppress

import optuna

from codes_services.coordinator.benchmark_run import BenchmarkRun
from codes_services.coordinator.generation_run import GenerationRun
from codes_services.coordinator.run import Run
from codes_services.coordinator.tuning_run import TuningRun
from codes_services.store.database import Database
from codes_services.store.release import release_files
from codes_services.store.runs import change_run, needing_coordinator, remove_run
from codes_services.store.tables import (
    ACTIVE,
    BenchmarkRow,
    GenerationRow,
    RunRow,
    State,
    TuningRow,
)
from codes_services.store.tunings import studies_of


def open_run(db: Database, row: RunRow) -> Run:
    if isinstance(row, BenchmarkRow):
        return BenchmarkRun(db, row)
    if isinstance(row, GenerationRow):
        return GenerationRun(db, row)
    assert isinstance(row, TuningRow)
    return TuningRun(db, row)


def settle(db: Database, row: RunRow) -> None:
    """None of the run's jobs may be on a worker."""
    if row.state == State.DELETED:
        for study in studies_of(db, row.id):
            with suppress(KeyError):  # it never started
                optuna.delete_study(study_name=study.name, storage=db.optuna_storage)
        remove_run(db, row.id)
        release_files(db, row)
    else:
        changes = {}
        if isinstance(row, TuningRow) and row.state not in ACTIVE:
            changes = TuningRun(db, row).settle()
        change_run(db, row.id, [row.state], settled=True, **changes)


def settle_unless_led(db: Database) -> None:
    """Do a coordinator's tidying where none is running, as after an embedded `codes cancel`."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with db.leading() as led:
        if led is not None:
            for row in needing_coordinator(led):
                if not row.settled:
                    settle(led, row)

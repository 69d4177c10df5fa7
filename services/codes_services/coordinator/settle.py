"""Tidying after a run's end, pause, cancel or delete. The caller holds the coordinator's lock."""

from __future__ import annotations

from contextlib import suppress

import optuna

from codes_core.tasks.work import ACTIVE, State
from codes_core.tuning.records import CANCELLED
from codes_services.coordinator.runs import TuningRun
from codes_services.store.database import Database
from codes_services.store.release import release_files
from codes_services.store.runs import change_run, needing_coordinator, remove_run
from codes_services.store.tables import RunRow, TuningRow
from codes_services.store.tunings import studies_of


def settle(db: Database, row: RunRow) -> None:
    """None of the run's jobs may be on a worker. After a kill, it can be done again."""
    if row.state == State.DELETED:
        for study in studies_of(db, row.id):
            with suppress(KeyError):  # it never started
                optuna.delete_study(study_name=study.name, storage=db.optuna_storage)
        remove_run(db, row.id)
        release_files(db, row)
        return
    changes, is_over = {}, row.state == State.COMPLETED
    if isinstance(row, TuningRow) and row.state not in (*ACTIVE, State.COMPLETED):
        run = TuningRun(db, row)
        if is_over := row.state != State.PAUSED:  # a paused tuning goes on from its checkpoints
            for running in run.work.studies:
                running.cut_off(CANCELLED if row.state == State.CANCELLED else "the tuning failed")
        run.save()
        changes["chosen"] = run.work.chosen()
    db.artifacts.tidy(row.id, checkpoints=is_over)
    change_run(db, row.id, [row.state], settled=True, **changes)


def settle_unless_led(db: Database) -> None:
    """Do a coordinator's tidying where none is running, as after an embedded `codes cancel`."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with db.leading() as led:
        if led is not None:
            for row in needing_coordinator(led):
                if not row.settled:
                    settle(led, row)

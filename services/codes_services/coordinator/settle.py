"""Acting on a user's pause, cancel or delete. The caller holds the coordinator's lock."""

from __future__ import annotations

from contextlib import suppress

import optuna

from codes_services.coordinator.tuning_run import TuningRun
from codes_services.store.database import Database
from codes_services.store.tables import ACTIVE, State, TuningRow
from codes_services.store.tunings import (
    change_tuning,
    needing_coordinator,
    remove_tuning,
    studies_of,
)


def open_run(db: Database, row: TuningRow) -> TuningRun:
    return TuningRun(db, row)


def settle(db: Database, row: TuningRow) -> None:
    """None of the tuning's segments may be on a worker."""
    if row.state == State.DELETED:
        for study in studies_of(db, row.id):
            with suppress(KeyError):  # it never started
                optuna.delete_study(study_name=study.name, storage=db.optuna_storage)
        remove_tuning(db, row.id)
        return
    chosen = None
    if row.state not in ACTIVE:
        run = TuningRun(db, row)
        if row.state != State.PAUSED:  # a paused tuning's trials go on from their checkpoints
            ended = "was cancelled" if row.state == State.CANCELLED else "failed"
            run.cut_off(f"the tuning {ended}")
            db.artifacts.tidy(row.id, checkpoints=True)
        chosen = run.choice()
    change_tuning(db, row.id, [row.state], settled=True, chosen=chosen)


def settle_unless_led(db: Database) -> None:
    """Do a coordinator's tidying where none is running, as after an embedded `codes cancel`."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with db.leading() as led:
        if led is not None:
            for row in needing_coordinator(led):
                if not row.settled:
                    settle(led, row)

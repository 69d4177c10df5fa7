"""Creating, finding and changing tunings and their studies."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import delete, func, or_, select, update

from codes_core.search.spec import TuningSpec
from codes_services.store.database import Database
from codes_services.store.errors import Conflict, NotFound, TooMany
from codes_services.store.tables import ACTIVE, Base, Stage, State, StudyRow, TuningRow

# What a user may do: the new state, and the states that it may follow.
_TRANSITIONS = {
    "pause": (State.PAUSED, (*ACTIVE, State.PAUSED)),
    "cancel": (State.CANCELLED, (*ACTIVE, State.PAUSED, State.CANCELLED)),
    "resume": (State.QUEUED, (State.PAUSED, State.CANCELLED)),
    "delete": (State.DELETED, (State.PAUSED, State.CANCELLED, State.COMPLETED, State.FAILED)),
}
_REASONS = {"pause": "interrupted by its user", "cancel": "cancelled by its user"}
MAX_ACTIVE = 100
NO_COORDINATOR = "waiting for a coordinator"


def new_study(tuning_id: str, architecture: str, stage: Stage) -> StudyRow:
    name = f"{tuning_id}-{architecture}" + ("" if stage == Stage.SEARCH else f"-{stage}")
    return StudyRow(tuning_id=tuning_id, name=name, architecture=architecture, stage=stage)


def check_room(db: Database) -> None:
    query = select(func.count()).where(TuningRow.state.in_(ACTIVE))
    with db.sessions() as session:
        if (session.scalar(query) or 0) >= MAX_ACTIVE:
            raise TooMany(f"{MAX_ACTIVE} are queued or running, which is the limit; wait or cancel")


def create_tuning(db: Database, spec: TuningSpec, dataset: dict[str, Any]) -> TuningRow:
    row = TuningRow(
        id=f"t{secrets.token_hex(5)}",
        name=spec.name or spec.dataset,
        state=State.QUEUED,
        reason=NO_COORDINATOR,
        spec=spec.model_dump(mode="json"),
        dataset=dataset,
        gpus_per_trial=spec.gpus_per_trial,
    )
    with db.sessions.begin() as session:
        session.add(row)
        session.flush()
        session.add_all(new_study(row.id, name, Stage.SEARCH) for name in spec.architectures or ())
    return row


def list_tunings(db: Database) -> Sequence[TuningRow]:
    query = select(TuningRow).where(TuningRow.state != State.DELETED)
    with db.sessions() as session:
        return session.scalars(query.order_by(TuningRow.created.desc())).all()


def find_tuning(db: Database, tuning_id: str) -> TuningRow:
    with db.sessions() as session:
        row = session.get(TuningRow, tuning_id)
    if row is None or row.state == State.DELETED:
        raise NotFound(f"there is no tuning {tuning_id!r}", "id")
    return row


def find_study(db: Database, study_id: int) -> StudyRow:
    query = select(StudyRow).join(TuningRow).where(TuningRow.state != State.DELETED)
    with db.sessions() as session:
        row = session.scalar(query.where(StudyRow.id == study_id))
    if row is None:
        raise NotFound(f"there is no study {study_id}", "id")
    return row


def studies_of(db: Database, *tuning_ids: str) -> Sequence[StudyRow]:
    query = select(StudyRow).where(StudyRow.tuning_id.in_(tuning_ids)).order_by(StudyRow.id)
    with db.sessions() as session:
        return session.scalars(query).all()


def request(db: Database, tuning_id: str, action: str) -> None:
    """Record a user's pause, cancel, resume or delete. The coordinator acts on it."""
    state, allowed = _TRANSITIONS[action]
    values: dict[str, Any] = {"state": state, "reason": _REASONS.get(action, NO_COORDINATOR)}
    if action != "resume":
        values["settled"] = False
    elif find_tuning(db, tuning_id).state in allowed:
        check_room(db)
    if not change_tuning(db, tuning_id, allowed, **values):
        found = find_tuning(db, tuning_id).state
        if not (action == "resume" and found in ACTIVE):
            hint = "; cancel it first" if found in ACTIVE else ""
            raise Conflict(f"cannot {action} tuning {tuning_id}: it is {found}{hint}", "state")


def change_tuning(db: Database, tuning_id: str, only_in: Collection[str], **values: Any) -> bool:
    """Change a tuning if it is still in one of the states `only_in`, and say whether it was."""
    statement = update(TuningRow).where(TuningRow.id == tuning_id, TuningRow.state.in_(only_in))
    with db.engine.begin() as connection:
        return connection.execute(statement.values(values)).rowcount == 1


def needing_coordinator(db: Database) -> Sequence[TuningRow]:
    query = select(TuningRow).where(or_(TuningRow.state.in_(ACTIVE), ~TuningRow.settled))
    with db.sessions() as session:
        return session.scalars(query.order_by(TuningRow.created)).all()


def save(db: Database, *rows: Base) -> None:
    """Write new or changed studies and trials, which only the coordinator does."""
    with db.sessions.begin() as session:
        session.add_all(rows)


def remove_tuning(db: Database, tuning_id: str) -> None:
    db.artifacts.remove_tuning(tuning_id)
    with db.sessions.begin() as session:
        session.execute(delete(TuningRow).where(TuningRow.id == tuning_id))

"""Creating and finding tunings and their studies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from codes_core.search.spec import TuningSpec
from codes_services.store.database import Database
from codes_services.store.errors import NotFound
from codes_services.store.runs import find_run, new_run
from codes_services.store.tables import Stage, State, StudyRow, TuningRow


def new_study(tuning_id: str, architecture: str, stage: Stage) -> StudyRow:
    name = f"{tuning_id}-{architecture}" + ("" if stage == Stage.SEARCH else f"-{stage}")
    return StudyRow(tuning_id=tuning_id, name=name, architecture=architecture, stage=stage)


def create_tuning(db: Database, spec: TuningSpec, dataset: dict[str, Any]) -> TuningRow:
    row = new_run(TuningRow, spec, dataset)
    with db.sessions.begin() as session:
        session.add(row)
        session.flush()
        session.add_all(new_study(row.id, name, Stage.SEARCH) for name in spec.architectures or ())
    return row


def find_tuning(db: Database, tuning_id: str) -> TuningRow:
    return find_run(db, TuningRow, tuning_id)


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

"""Creating and finding tunings and their studies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select, update

from codes_core.errors import InputError
from codes_core.schema import parse_duration
from codes_core.search.spec import MAX_TRIALS, Extension, TuningSpec
from codes_services.errors import Conflict, NotFound
from codes_services.store.database import Database
from codes_services.store.runs import NO_COORDINATOR, check_room, find_run, new_run
from codes_services.store.tables import Stage, State, StudyRow, TrialRow, TuningRow


def new_study(tuning_id: str, architecture: str, stage: Stage, round: int = 0) -> StudyRow:
    name = f"{tuning_id}-{architecture}" + ("" if stage == Stage.SEARCH else f"-{stage}")
    name += f"-{round + 1}" if round else ""
    return StudyRow(tuning_id=tuning_id, name=name, architecture=architecture, stage=stage)


def create_tuning(db: Database, spec: TuningSpec, dataset: dict[str, Any]) -> TuningRow:
    row = new_run(TuningRow, spec, dataset)
    with db.sessions.begin() as session:
        session.add(row)
        session.flush()
        session.add_all(new_study(row.id, name, Stage.SEARCH) for name in spec.architectures or ())
    return row


def extend_tuning(db: Database, tuning_id: str, more: Extension) -> None:
    """Queue a completed tuning again. No coordinator holds it, so its studies may be changed."""
    if not (more.trials or more.budget):
        raise InputError("give more trials, more budget or both", "trials")
    check_room(db)
    with db.sessions.begin() as session:
        # Of two requests at once, this lets one through.
        finished = (TuningRow.id == tuning_id, TuningRow.state == State.COMPLETED)
        queued = {"state": State.QUEUED, "reason": NO_COORDINATOR}
        changed = session.scalar(
            update(TuningRow).where(*finished).values(queued).returning(TuningRow)
        )
        if (row := changed) is None:
            state = session.get_one(TuningRow, tuning_id).state
            raise Conflict(f"only a completed tuning can be extended; this one is {state}", "state")
        if row.spec["protocol"] == "paper":
            raise Conflict("the paper's protocol has a fixed number of trials", "protocol")
        limits = []
        for study in session.scalars(select(StudyRow).where(StudyRow.tuning_id == tuning_id)):
            if study.stage == Stage.SEARCH and study.state != State.FAILED and study.plan:
                first = (
                    session.scalar(select(func.count()).where(TrialRow.study_id == study.id)) or 0
                )
                limits.append(limit := first + more.trials if more.trials else 0)
                if limit > MAX_TRIALS:
                    raise InputError(f"a study may have {MAX_TRIALS:,} trials at most", "trials")
                study.plan = study.plan | {"trials": limit or None, "first": first}
                study.state, study.reason = State.QUEUED, None
        budget = more.budget and parse_duration(row.elapsed + more.budget)
        row.spec = row.spec | {
            "budget": budget,
            "trials": max(limits, default=0) or None,
        }
        row.extension = {"round": (row.extension or {}).get("round", 0) + 1, "since": row.elapsed}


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

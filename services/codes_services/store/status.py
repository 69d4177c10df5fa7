"""The coordinator's heartbeat, and totals over the whole service."""

from __future__ import annotations

from datetime import timedelta

from sqlalchemy import delete, func, select

from codes_services.store.database import Database
from codes_services.store.tables import RunRow, StatusRow, TrialRow, now

_SILENCE = timedelta(seconds=30)


def beat(db: Database, workers: int, busy: int) -> None:
    with db.sessions.begin() as session:
        session.merge(StatusRow(id=1, seen=now(), workers=workers, busy=busy))


def sign_off(db: Database) -> None:
    with db.sessions.begin() as session:
        session.execute(delete(StatusRow))


def live_status(db: Database) -> StatusRow | None:
    """None where no coordinator has been heard from lately."""
    with db.sessions() as session:
        return session.scalar(select(StatusRow).where(StatusRow.seen > now() - _SILENCE))


def count_by_state(db: Database, table: type[RunRow | TrialRow]) -> dict[str, int]:
    with db.sessions() as session:
        rows = session.execute(select(table.state, func.count()).group_by(table.state))
        return {row[0]: row[1] for row in rows}

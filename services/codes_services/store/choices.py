"""Finding trials to start from, and the trial that meets a user's bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from codes_core.search.front import Bounds, is_stable, pareto_front
from codes_services.store.database import Database
from codes_services.store.tables import Stage, State, StudyRow, TrialRow, TuningRow
from codes_services.store.trials import Score, find_trials, scores

_RECENT = 200
_AT_ONCE = 50


def earlier_front(db: Database, tuning: TuningRow, architecture: str) -> list[dict[str, Any]]:
    """The configurations on the last front of this file, or else of data with the same columns."""
    query = (
        select(StudyRow.id, TuningRow.dataset)
        .join(TuningRow)
        .where(TuningRow.state == State.COMPLETED, StudyRow.state == State.COMPLETED)
        .where(StudyRow.architecture == architecture, StudyRow.stage == Stage.SEARCH)
        .where(TuningRow.spec["protocol"].as_string() == "default")
        .order_by(StudyRow.id.desc())
    )
    with db.sessions() as session:
        studies = session.execute(query.limit(_RECENT)).all()
    for key in ("digest", "labels"):
        for study_id, dataset in studies:
            if dataset[key] == tuning.dataset[key] and (found := scores(db, [study_id])):
                return [trial.config for trial in find_trials(db, pareto_front(found))]
    return []


def best_within(db: Database, completed: Sequence[Score], bounds: Bounds) -> TrialRow | None:
    """One that can be iterated goes before all that cannot."""
    ranked = sorted(filter(bounds.allow, completed), key=bounds.order)
    for start in range(0, len(ranked), _AT_ONCE):
        for trial in find_trials(db, ranked[start : start + _AT_ONCE]):
            if is_stable(trial.metrics):
                return trial
    return next(iter(find_trials(db, ranked[:1])), None)

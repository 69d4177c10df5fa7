"""A study's trials, front, hypervolume and models."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from fastapi.responses import FileResponse

from codes_core.search.hypervolume import Hypervolume, hypervolume
from codes_services.controller import present, views
from codes_services.controller.dependencies import LARGEST_ID, Db, StoredStudy, Wanted
from codes_services.store.database import Database
from codes_services.store.errors import NotFound
from codes_services.store.tables import TrialState
from codes_services.store.trials import find_trials, page_of_trials, scores

router = APIRouter(prefix="/v1/studies/{id}", tags=["studies"])

Number = Annotated[int, Path(ge=0, le=LARGEST_ID)]
MODEL_RESPONSE: dict[int | str, Any] = {200: {"content": {"application/octet-stream": {}}}}


def model_file(db: Database, tuning_id: str, study_id: int, number: int) -> FileResponse:
    path = db.artifacts.model(tuning_id, study_id, number)
    if not path.is_file():
        raise NotFound("the model's file is missing from the service's artifact folder", "number")
    name = f"{tuning_id}-{path.name}"
    return FileResponse(path, media_type="application/octet-stream", filename=name)


@router.get("/trials")
def trials(
    db: Db,
    study: StoredStudy,
    start: Annotated[int, Query(ge=0, le=LARGEST_ID, description="The first number")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 500,
) -> views.TrialPage:
    """Trials by number, a page at a time."""
    rows = page_of_trials(db, study.id, start, limit + 1)
    following = None
    if len(rows) > limit:
        following = f"/v1/studies/{study.id}/trials?start={rows[limit].number}&limit={limit}"
    items = [present.trial(views.Trial, row, [study]) for row in rows[:limit]]
    return views.TrialPage(items=items, next=following)


@router.get("/trials/{number}")
def trial(db: Db, study: StoredStudy, number: Number) -> views.TrialWithCurve:
    """One trial, with its learning curve."""
    return present.trial(views.TrialWithCurve, find_trials(db, [(study.id, number)])[0], [study])


@router.get("/trials/{number}/model", response_class=FileResponse, responses=MODEL_RESPONSE)
def model(db: Db, study: StoredStudy, number: Number) -> FileResponse:
    """A complete trial's model file."""
    (row,) = find_trials(db, [(study.id, number)])
    if row.state != TrialState.COMPLETE:
        raise NotFound(f"trial {number} has no model: it is {row.state}", "number")
    return model_file(db, study.tuning_id, study.id, number)


@router.get("/pareto")
def pareto(db: Db, study: StoredStudy, bounds: Wanted) -> views.Pareto:
    """The study's own front."""
    return present.pareto(db, [study], scores(db, [study.id]), bounds)


@router.get("/hypervolume")
def progress(db: Db, study: StoredStudy) -> Hypervolume:
    """The hypervolume after each complete trial, in the order of their completion."""
    return hypervolume(scores(db, [study.id]))

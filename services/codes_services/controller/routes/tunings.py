"""Launching, watching and controlling tunings."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator

import anyio
from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from sse_starlette import EventSourceResponse

from codes_core.errors import InputError
from codes_core.search.spec import TuningSpec
from codes_services.controller import present, views
from codes_services.controller.dependencies import Db, StoredTuning
from codes_services.controller.routes.studies import MODEL_RESPONSE, model_file
from codes_services.store import tunings
from codes_services.store.database import Database
from codes_services.store.datasets import prepared
from codes_services.store.errors import Conflict, NotFound
from codes_services.store.status import live_status
from codes_services.store.tables import ACTIVE

router = APIRouter(prefix="/v1/tunings", tags=["tunings"])

_EVENT_SECONDS = 0.5
_SETTLE_SECONDS = 5.0


@router.post("", status_code=201)
def launch(db: Db, spec: TuningSpec) -> views.Tuning:
    """Check a tuning against its dataset, and queue it."""
    from codes_core.search.study_space import check_spaces  # torch takes seconds to import

    if spec.epochs and spec.trial_time:
        raise InputError("give either epochs or trial_time", "trial_time")
    spec = spec.with_defaults()
    if spec.gpus_per_trial is None:
        spec = spec.model_copy(update={"gpus_per_trial": db.settings.gpus_per_trial})
    tunings.check_room(db)
    summary, transforms = prepared(db, spec.dataset, spec.data)
    check_spaces(spec, transforms)
    return present.tuning(db, tunings.create_tuning(db, spec, summary))


@router.get("")
def index(db: Db) -> list[views.Tuning]:
    """All tunings, the newest first."""
    return present.tunings(db, tunings.list_tunings(db))


@router.get("/{id}")
def show(db: Db, tuning: StoredTuning) -> views.Tuning:
    """A tuning's state, studies and chosen model."""
    return present.tuning(db, tuning)


def _request(db: Database, tuning_id: str, action: str) -> None:
    """Record the wish, and give a running coordinator a moment to carry it out."""
    tunings.request(db, tuning_id, action)
    deadline = time.monotonic() + (_SETTLE_SECONDS if live_status(db) else 0)
    while time.monotonic() < deadline and any(
        row.id == tuning_id and not row.settled for row in tunings.needing_coordinator(db)
    ):
        time.sleep(0.1)


def _current(db: Database, tuning_id: str) -> views.Tuning:
    return present.tuning(db, tunings.find_tuning(db, tuning_id))


@router.post("/{id}/cancel")
def cancel(db: Db, tuning: StoredTuning) -> views.Tuning:
    """Stop a tuning and prune its running trials. What has finished is kept."""
    _request(db, tuning.id, "cancel")
    return _current(db, tuning.id)


@router.post("/{id}/pause")
def pause(db: Db, tuning: StoredTuning) -> views.Tuning:
    """Free a tuning's workers. Its running trials wait at their last checkpoints."""
    _request(db, tuning.id, "pause")
    return _current(db, tuning.id)


@router.post("/{id}/resume")
def resume(db: Db, tuning: StoredTuning) -> views.Tuning:
    """Go on with a paused or cancelled tuning."""
    _request(db, tuning.id, "resume")
    return _current(db, tuning.id)


@router.delete("/{id}", status_code=204)
def delete(db: Db, tuning: StoredTuning) -> None:
    """Remove a tuning that is not running, with its studies and models."""
    _request(db, tuning.id, "delete")


@router.get(
    "/{id}/events",
    response_class=EventSourceResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
def events(db: Db, tuning: StoredTuning) -> EventSourceResponse:
    """A `tuning` event with the whole tuning whenever it changes, until it stops running."""

    async def changes() -> AsyncIterator[dict[str, str]]:
        last = None
        while last is None or last.state in ACTIVE:
            await anyio.sleep(_EVENT_SECONDS if last else 0)
            try:
                view = await run_in_threadpool(_current, db, tuning.id)
            except NotFound:
                return
            if view != last:
                yield {"event": "tuning", "data": view.model_dump_json()}
            last = view

    return EventSourceResponse(changes())


@router.get("/{id}/pareto")
def pareto(db: Db, tuning: StoredTuning) -> views.TuningPareto:
    """The front across all architectures."""
    return present.tuning_pareto(db, tuning)


@router.get("/{id}/model", response_class=FileResponse, responses=MODEL_RESPONSE)
def model(db: Db, tuning: StoredTuning) -> FileResponse:
    """The chosen model's file."""
    if tuning.chosen is None or tuning.state in ACTIVE:
        raise Conflict(f"tuning {tuning.id} has chosen no model: it is {tuning.state}", "state")
    return model_file(db, tuning.id, *tuning.chosen["model"])

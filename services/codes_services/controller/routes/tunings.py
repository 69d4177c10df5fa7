"""Launching tunings, and their fronts and chosen models."""

from __future__ import annotations

from fastapi import APIRouter
from fastapi.responses import FileResponse

from codes_core.errors import InputError
from codes_core.search.spec import TuningSpec
from codes_services.controller import present, views
from codes_services.controller.dependencies import Db, StoredTuning
from codes_services.controller.routes.runs import add_run_routes
from codes_services.controller.routes.studies import MODEL_RESPONSE, model_file
from codes_services.store.datasets import find_dataset, prepared
from codes_services.store.errors import Conflict
from codes_services.store.runs import admit
from codes_services.store.tables import ACTIVE, TuningRow
from codes_services.store.tunings import create_tuning

router = APIRouter(prefix="/v1/tunings", tags=["tunings"])


@router.post("", status_code=201)
def launch(db: Db, spec: TuningSpec) -> views.Tuning:
    """Check a tuning against its dataset, and queue it."""
    from codes_core.search.study_space import check_spaces  # torch takes seconds to import

    if spec.epochs and spec.trial_time:
        raise InputError("give either epochs or trial_time", "trial_time")
    spec = admit(db, spec.with_defaults())
    digest = find_dataset(db, spec.dataset).digest
    summary, transforms = prepared(db, digest, spec.dataset, spec.data)
    check_spaces(spec, transforms)
    return present.tuning(db, create_tuning(db, spec, summary))


add_run_routes(router, TuningRow, views.Tuning, present.tunings)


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

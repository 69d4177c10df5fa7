"""Creating benchmarks, from a dataset or from a tuning's choices, and finding their trainings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from codes_core.benchmark.spec import DEFAULT_BUDGET, BenchmarkSpec
from codes_core.data.options import DataOptions
from codes_core.errors import InputError
from codes_core.search.front import choose
from codes_core.search.spec import TuningSpec
from codes_core.surrogates.registry import BUILT_IN
from codes_services.errors import Conflict
from codes_services.store.database import Database
from codes_services.store.datasets import find_dataset, prepared
from codes_services.store.runs import new_run
from codes_services.store.tables import (
    ACTIVE,
    BenchmarkRow,
    Stage,
    TrainingRow,
    TrialState,
    TuningRow,
)
from codes_services.store.trials import page_of_trials
from codes_services.store.tunings import find_tuning, studies_of

Json = dict[str, Any]


def create_benchmark(db: Database, spec: BenchmarkSpec) -> BenchmarkRow:
    """Check the spec against its dataset, and queue it."""
    from codes_core.benchmark.trainings import main_configs, trainings  # these import torch

    if (spec.dataset is None) == (spec.tuning is None):
        raise InputError("give either a dataset or a tuning", "dataset")
    tuned: dict[str, Json] = {}
    source, filled = None, {"budget": spec.budget or (None if spec.has_length else DEFAULT_BUDGET)}
    if spec.tuning is None:
        digest = find_dataset(db, str(spec.dataset)).digest
        spec = spec.model_copy(update=filled | {"architectures": spec.architectures or [*BUILT_IN]})
    else:
        tuning = find_tuning(db, spec.tuning)
        tuned, source = _choices(db, tuning, spec)
        digest, asked = tuning.dataset["digest"], TuningSpec.model_validate(tuning.spec)
        inherited = {"dataset": asked.dataset, "data": asked.data, "architectures": list(tuned)}
        spec = spec.model_copy(update=filled | inherited)
    if spec.steps and "all" not in spec.steps:
        for name in set(spec.architectures or ()) - set(spec.steps):
            raise InputError(f"there is no count for {name}", "steps")
    summary, transforms = prepared(db, digest, str(spec.dataset), spec.data)
    shape = (summary["trajectories"]["train"], summary["n_timesteps"])
    planned = trainings(spec, main_configs(spec, tuned, transforms), *shape)
    row = new_run(BenchmarkRow, spec, summary)
    row.source = source
    with db.sessions.begin() as session:
        session.add(row)
        session.flush()
        session.add_all(
            TrainingRow(benchmark_id=row.id, number=number, **training._asdict())
            for number, training in enumerate(planned)
        )
    return row


def _choices(db: Database, tuning: TuningRow, spec: BenchmarkSpec) -> tuple[dict[str, Json], Json]:
    """Each architecture's chosen configuration, and the trials that the report draws."""
    if tuning.state in ACTIVE:
        raise Conflict(f"tuning {tuning.id} is still {tuning.state}", "tuning")
    for field, is_given in (("preset", spec.preset), ("data", spec.data != DataOptions())):
        if is_given:
            raise InputError("does not go with a tuning, which has its own", field)
    asked = TuningSpec.model_validate(tuning.spec)
    by_error, bounds = asked.objective == "error", asked.bounds
    configs, drawn = {}, {}
    for study in studies_of(db, tuning.id):  # fine-tuning comes later, and so has the last word
        name = study.architecture
        complete = [t for t in page_of_trials(db, study.id) if t.state == TrialState.COMPLETE]
        if study.stage == Stage.FINAL or not complete or name not in (spec.architectures or [name]):
            continue
        overall = [t for t in complete if [t.study_id, t.number] in _chosen_keys(tuning)]
        chosen = (
            overall[0]
            if overall
            else choose(complete, by_error or study.stage != Stage.SEARCH, bounds)
        )
        configs[name] = chosen.config
        if study.stage == Stage.SEARCH:
            trials = [
                {"number": t.number, "lae99": t.lae99, "latency": t.latency}
                for t in sorted(complete, key=lambda t: t.position or 0)
            ]
            drawn[name] = {"trials": trials, "chosen": chosen.number}
    if missing := [name for name in spec.architectures or () if name not in configs]:
        raise InputError(f"the tuning has no complete trial of {missing[0]}", "architectures")
    if not configs:
        raise Conflict(f"tuning {tuning.id} has no complete trial", "tuning")
    return configs, {"id": tuning.id, "studies": drawn}


def _chosen_keys(tuning: TuningRow) -> list[list[int]]:
    return [tuning.chosen["trial"], tuning.chosen["model"]] if tuning.chosen else []


def trainings_of(db: Database, benchmark_id: str) -> Sequence[TrainingRow]:
    query = select(TrainingRow).where(TrainingRow.benchmark_id == benchmark_id)
    with db.sessions() as session:
        return session.scalars(query.order_by(TrainingRow.number)).all()

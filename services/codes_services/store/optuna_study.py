"""The copy of a study in Optuna's own tables, for `optuna.load_study` and the dashboard.

Optuna's storage takes about 90 statements for a trial, so trials are written here in batches, in
the same transaction as our rows. Its tables are private, and each release must be checked.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import optuna
from optuna.distributions import distribution_to_json
from optuna.exceptions import ExperimentalWarning
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial
from sqlalchemy import Connection, delete, insert

from codes_core.search.spec import TuningSpec
from codes_core.tuning.records import Study
from codes_core.tuning.searches import OptunaCopy
from codes_services.store.database import Database
from codes_services.store.records import upsert

_NOTES = "codes:sampler"
_TRIALS: Any = models.TrialModel.__table__
_PARTS: tuple[Any, ...] = (
    models.TrialParamModel,
    models.TrialValueModel,
    models.TrialIntermediateValueModel,
    models.TrialUserAttributeModel,
    models.TrialSystemAttributeModel,
)
_distribution_json = lru_cache(1024)(distribution_to_json)


class OptunaStudy:
    def __init__(
        self, db: Database, study: Study, spec: TuningSpec, objectives: Sequence[str]
    ) -> None:
        self._storage = db.optuna_storage
        stored = optuna.create_study(
            storage=self._storage,
            study_name=study.name,
            directions=["minimize"] * len(objectives),
            load_if_exists=True,
        )
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            stored.set_metric_names(list(objectives))
        labels = {"tuning": study.tuning_id, "architecture": study.architecture}
        labels |= {"stage": study.stage, "dataset": spec.dataset}
        for key, value in (labels | {"name": spec.name}).items():
            stored.set_user_attr(key, value)
        self._id = self._storage.get_study_id_from_name(study.name)
        self._trial_ids: dict[int, int] = {}
        self._notes: Any = {}

    def read(self) -> OptunaCopy:
        trials = self._storage.get_all_trials(self._id, deepcopy=False)
        self._trial_ids = {trial.number: trial._trial_id for trial in trials}
        self._notes = self._storage.get_study_system_attrs(self._id).get(_NOTES, {})
        return OptunaCopy(trials, self._notes)

    def write(self, connection: Connection, changes: OptunaCopy) -> None:
        """Store these trials as they are now. A trial's parameters never change."""
        if changes.notes != self._notes:
            self._notes = changes.notes
            notes = {"study_id": self._id, "key": _NOTES, "value_json": json.dumps(self._notes)}
            table = models.StudySystemAttributeModel.__table__
            upsert(connection, table, [notes], ("study_id", "key"))
        ids = self._trial_ids
        known = [
            self._row(t) | {"trial_id": ids[t.number]} for t in changes.trials if t.number in ids
        ]
        upsert(connection, _TRIALS, known)
        for part in _PARTS[1:] if known else ():
            connection.execute(delete(part).where(part.trial_id.in_(t["trial_id"] for t in known)))
        parts = [(t.number, *part) for t in changes.trials for part in _parts(t, t.number in ids)]
        if new := [self._row(trial) for trial in changes.trials if trial.number not in ids]:
            inserting = insert(_TRIALS).returning(_TRIALS.c.number, _TRIALS.c.trial_id)
            ids.update((number, found) for number, found in connection.execute(inserting, new))
        for part in _PARTS:
            if rows := [row | {"trial_id": ids[n]} for n, kind, row in parts if kind is part]:
                connection.execute(insert(part.__table__), rows)

    def _row(self, trial: FrozenTrial) -> dict[str, Any]:
        return {
            "study_id": self._id,
            "number": trial.number,
            "state": trial.state,
            "datetime_start": _in_utc(trial.datetime_start),
            "datetime_complete": _in_utc(trial.datetime_complete),
        }


def _in_utc(local: datetime | None) -> datetime | None:
    return local and local.astimezone(UTC).replace(tzinfo=None)


def _parts(trial: FrozenTrial, is_known: bool) -> Iterator[tuple[Any, dict[str, Any]]]:
    params, values, intermediates, user_attributes, system_attributes = _PARTS
    for name, distribution in () if is_known else trial.distributions.items():
        row = {"param_name": name, "distribution_json": _distribution_json(distribution)}
        yield params, row | {"param_value": distribution.to_internal_repr(trial.params[name])}
    for objective, value in enumerate(trial.values or ()):
        number, kind = values.value_to_stored_repr(value)
        yield values, {"objective": objective, "value": number, "value_type": kind}
    for step, value in trial.intermediate_values.items():
        number, kind = intermediates.intermediate_value_to_stored_repr(value)
        yield (
            intermediates,
            {"step": step, "intermediate_value": number, "intermediate_value_type": kind},
        )
    for part, found in (
        (user_attributes, trial.user_attrs),
        (system_attributes, trial.system_attrs),
    ):
        yield from ((part, {"key": k, "value_json": json.dumps(v)}) for k, v in found.items())

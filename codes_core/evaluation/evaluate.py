"""A saved model's figures on the test split of a dataset."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from codes_core.data.dataset import Dataset, Split
from codes_core.errors import InputError
from codes_core.evaluation.errors import ROLLOUT_INTERVAL, error_metrics
from codes_core.evaluation.latency import row_latency
from codes_core.model import Model


def evaluate(model: Model, dataset: Dataset, interval: int = ROLLOUT_INTERVAL) -> dict[str, Any]:
    test = _as_model_reads_it(model, dataset)
    return {
        "architecture": model.architecture,
        "split": "test",
        "error_unit": model.transforms.error_unit,
        **error_metrics(model, test, dataset.times, interval),
        "interval": interval,
        "latency": row_latency(model, test, dataset.times),
        "device": model.device.type,
        "parameter_count": model.parameter_count,
    }


def _as_model_reads_it(model: Model, dataset: Dataset) -> Split:
    about, test = dataset.about, dataset.test
    if about.labels != model.labels:
        if sorted(about.labels) != sorted(model.labels):
            raise InputError(
                f"the model's quantities ({', '.join(model.labels)}) are not the dataset's "
                f"({', '.join(about.labels)})"
            )
        test = replace(test, states=test.states[..., _order(about.labels, model.labels)])
    if len(about.parameter_names) != len(model.parameter_names):
        raise InputError(
            f"the model takes {len(model.parameter_names)} parameters, but the dataset has "
            f"{len(about.parameter_names)}"
        )
    if sorted(about.parameter_names) == sorted(model.parameter_names):
        order = _order(about.parameter_names, model.parameter_names)
        test = replace(test, params=test.params[:, order])
    if about.time_unit and model.time_unit and about.time_unit != model.time_unit:
        raise InputError(
            f"the model's times are in {model.time_unit}, but the dataset's in {about.time_unit}"
        )
    model.check_inputs(test.states, test.params)
    return test


def _order(given: list[str], wanted: list[str]) -> np.ndarray:
    if given == wanted:  # names may repeat
        return np.arange(len(given))
    return np.array([given.index(name) for name in wanted])

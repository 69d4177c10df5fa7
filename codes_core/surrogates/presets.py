"""The paper's training settings and its 16 tuned configurations."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from codes_core.errors import InputError, unknown
from codes_core.schema import match_name
from codes_core.surrogates.registry import architecture_name, surrogate_class

_PAPER_TRAINING = {
    "schedule_every": "epoch",
    "monitor_epochs": 10,
    "ode_tolerance": 1e-6,
    "interior_share": 0.0,
}


def paper_training(architecture: str) -> dict[str, Any]:
    """Where the paper's unsearched settings differ from our defaults, batch size aside."""
    fields = surrogate_class(architecture).config_class.model_fields
    return {name: value for name, value in _PAPER_TRAINING.items() if name in fields}


def preset(dataset: str, architecture: str) -> dict[str, Any]:
    """The configuration that the paper chose for one of its four datasets."""
    architecture = architecture_name(architecture)
    published = json.loads(Path(__file__).with_name("presets.json").read_text())
    name = match_name(dataset, published)
    if name is None:
        raise InputError(unknown("preset", dataset, published))
    if architecture not in published[name]:
        raise InputError(f"the paper has no configuration for {architecture}", "preset")
    values = published[name][architecture]
    if "eta_min" in values:  # published as an absolute rate, which could exceed the first one
        values["eta_min"] = min(1.0, values["eta_min"] / values["learning_rate"])
    return paper_training(architecture) | values

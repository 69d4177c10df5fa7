"""The paper's search spaces and budgets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, get_args

from codes_core.errors import InputError
from codes_core.surrogates.config import Activation
from codes_core.surrogates.presets import paper_training
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import Range, Space

POPULATION = 50
EPOCHS = 2000
TRIALS_PER_NAME = 15
FINE_TUNING_LENGTH = 4  # 8,000 epochs against the search's 2,000
FINE_TUNING_TRIALS_PER_NAME = 10
LARGEST_LAE99 = 20.0

_BATCH_PAIRS, _BATCH_TRAJECTORIES = 35838, 717
_SHARED: Space = {
    "learning_rate": Range(low=1e-6, high=1e-2, log=True),
    "weight_decay": Range(low=1e-6, high=1.0, log=True),
    "optimizer": ["adamw", "sgd"],
    "scheduler": ["cosine", "poly", "schedule_free"],
    "loss": ["mse", "smooth_l1"],
    "activation": list(get_args(Activation)),
    "momentum": Range(low=0.0, high=0.99, step=0.01),
    "poly_power": Range(low=0.5, high=2.0, step=0.1),
    "eta_min": Range(low=1e-3, high=1.0, log=True),
    "smooth_l1_beta": Range(low=0.1, high=10.0, log=True),
}
# What fine-tuning searches, with the most that each may be.
_FINE_TUNED = dict.fromkeys(
    ("learning_rate", "weight_decay", "poly_power", "smooth_l1_beta"), float("inf")
) | {"momentum": 0.999, "eta_min": 1.0}


def paper_space(architecture: str) -> Space:
    surrogate = surrogate_class(architecture)
    structure = surrogate.paper_space()
    if structure is None:
        raise InputError(f"the paper's protocol has no space for {architecture}", "architectures")
    batch_size = _BATCH_TRAJECTORIES if surrogate.trains_on_trajectories else _BATCH_PAIRS
    return paper_training(architecture) | {"batch_size": batch_size} | _SHARED | structure


def fine_tuning_space(chosen: Mapping[str, Any]) -> Space:
    """Keep the structure, and search each rate within a factor of ten of its chosen value."""
    return dict(chosen) | {
        name: Range(low=chosen[name] / 10, high=min(10 * chosen[name], most), log=True)
        for name, most in _FINE_TUNED.items()
        if chosen.get(name)
    }

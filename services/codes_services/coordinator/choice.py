"""Which model a tuning hands over."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from codes_core.search.front import TIMING_NOISE, Bounds, is_stable
from codes_services.store.tables import TrialRow

_UNSTABLE = (
    "No model's validation rollout stayed finite and beat copying the input. This one is the best "
    "for a single step; do not iterate it in a simulation. A larger budget may help."
)


def best_model(chosen: TrialRow, longer: Sequence[TrialRow], bounds: Bounds) -> TrialRow:
    """`longer` holds the later stage's complete trials of the chosen configuration."""
    slowest = TIMING_NOISE * max(bounds.max_latency or math.inf, chosen.latency or 0)
    fast_enough = [trial for trial in longer if (trial.latency or 0) <= slowest]
    return min([*fast_enough, chosen], key=lambda t: (not is_stable(t.metrics), t.lae99))


def describe_choice(chosen: TrialRow, longer: Sequence[TrialRow], bounds: Bounds) -> dict[str, Any]:
    model = best_model(chosen, longer, bounds)
    note = None
    if not is_stable(model.metrics):
        note = _UNSTABLE
    elif not bounds.allow(chosen) and not bounds.allow(model):
        note = "No model that can be iterated meets max_error and max_latency. This one is nearest."
    elif model is chosen:
        why = "did not take place or did not finish"
        if longer:
            why = "gave no model that is more accurate, fast enough and can be iterated"
        note = f"The longer training {why}, so this is the trial's own model."
    return {
        "trial": [chosen.study_id, chosen.number],
        "model": [model.study_id, model.number],
        "stable": is_stable(model.metrics),
        "note": note,
    }

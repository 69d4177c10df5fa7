"""Which model a tuning hands over."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from codes_core.search.front import EQUAL_STEPS, TIMING_NOISE, Bounds, drifts_away, is_stable
from codes_services.store.tables import TrialRow

_UNSTABLE = (
    "No model's validation rollout stayed finite and beat copying the input. This one is the best "
    "for a single step; do not iterate it in a simulation. A larger budget may help."
)
_DRIFTS = (
    f"Over {EQUAL_STEPS} equal steps, as a simulation takes them, this model ends far off. "
    "For those, tune `relaxation`, or give a larger budget."
)
_PASSED_OVER = f"The front's knee was passed over: it ends far off after {EQUAL_STEPS} equal steps."


def best_model(chosen: TrialRow, longer: Sequence[TrialRow], bounds: Bounds) -> TrialRow:
    """`longer` holds the later stage's complete trials of the chosen configuration."""
    slowest = TIMING_NOISE * max(bounds.max_latency or math.inf, chosen.latency or 0)
    fast_enough = [trial for trial in longer if (trial.latency or 0) <= slowest]
    return min(
        [*fast_enough, chosen],
        key=lambda t: (not is_stable(t.metrics), drifts_away(t.metrics), t.lae99),
    )


def describe_choice(
    chosen: TrialRow, longer: Sequence[TrialRow], bounds: Bounds, knee: TrialRow
) -> dict[str, Any]:
    model = best_model(chosen, longer, bounds)
    note = None
    if not is_stable(model.metrics):
        note = _UNSTABLE
    elif not bounds.allow(chosen) and not bounds.allow(model):
        note = "No model that can be iterated meets max_error and max_latency. This one is nearest."
    elif model is chosen:
        why = "No longer training of it has finished"
        if longer:
            why = "Its longer training gave no model that is more accurate, fast enough and stable"
        note = f"{why}, so this is the trial's own model."
    if drifts_away(model.metrics):
        note = f"{_DRIFTS} {note or ''}".strip()
    elif not bounds and drifts_away(knee.metrics):
        note = f"{_PASSED_OVER} {note or ''}".strip()
    return {
        "trial": [chosen.study_id, chosen.number],
        "model": [model.study_id, model.number],
        "stable": is_stable(model.metrics),
        "note": note,
    }

"""Which model a tuning hands over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from codes_core.search.front import Bounds, is_stable
from codes_services.store.tables import TrialRow

_UNSTABLE = (
    "No model's validation rollout stayed finite and beat copying the input. This one is the best "
    "for a single step; do not iterate it in a simulation. A larger budget may help."
)


def describe_choice(chosen: TrialRow, longer: Sequence[TrialRow], bounds: Bounds) -> dict[str, Any]:
    """`longer` holds the later stage's complete trials of the chosen configuration."""
    model = min([*longer, chosen], key=lambda t: (not is_stable(t.metrics), t.lae99))
    note = None
    if not is_stable(model.metrics):
        note = _UNSTABLE
    elif not bounds.allow(chosen) and not bounds.allow(model):
        note = "No model that can be iterated meets max_error and max_latency. This one is nearest."
    elif model is chosen:
        why = "did not take place or did not finish"
        if longer:
            why = "gave no model that is more accurate and can be iterated"
        note = f"The longer training {why}, so this is the trial's own model."
    return {
        "trial": [chosen.study_id, chosen.number],
        "model": [model.study_id, model.number],
        "stable": is_stable(model.metrics),
        "note": note,
    }

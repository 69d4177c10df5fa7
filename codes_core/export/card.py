"""The model card: what a user of an export must know."""

from __future__ import annotations

import base64
from typing import Any

from codes_core.data.transforms import describe_columns
from codes_core.data.units import seconds_in
from codes_core.evaluation.tallies import finite
from codes_core.export.card_files import card_files, card_heading
from codes_core.export.spec import ExportSpec
from codes_core.model import Model
from codes_core.report.axis import Axis
from codes_core.report.figures.kinds import QUANTITY_COLOURS
from codes_core.report.sheet import Sheet, drawing
from codes_core.trust.calibration import Setting

_USUAL_SOLVER_SECONDS = (1e-4, 1e-3, 1e-2)
Json = dict[str, Any]


def effective_speed_up(solver: float, surrogate: float, flagged: float) -> float:
    """Every cell pays for the surrogate, and the flagged ones for the solver too."""
    return solver / (surrogate + flagged * solver)


def describe(model: Model, spec: ExportSpec, speed: Json) -> Json:
    assert model.guard is not None
    chosen, seconds = model.guard.setting(spec), speed["seconds_per_cell"]
    solvers = [spec.solver_time] if spec.solver_time else _USUAL_SOLVER_SECONDS
    speed_ups = [
        {
            "solver_seconds": solver,
            "raw": solver / seconds,
            "effective": effective_speed_up(solver, seconds, chosen.flagged),
        }
        for solver in solvers
    ]
    return card_heading("model", spec.to, spec.name) | {
        "architecture": model.architecture,
        "members": len(model.members),
        "parameter_count": model.parameter_count,
        "config": model.config.model_dump(),
        "dataset_sha256": model.about.digest,
        "columns": describe_columns(model.about, model.transforms),
        "conserves": list(model.transforms.invariants)
        if getattr(model.config, "conserve", False)
        else [],
        "temperature": model.about.temperature,
        "time_unit": model.time_unit,
        "seconds_per_time_unit": seconds_in(model.time_unit),
        "max_dt": model.max_dt,
        "error_unit": model.transforms.error_unit,
        "validation": model.history.get("validation"),
        "trust": _plain(chosen),
        "trust_levels": [_plain(setting) for setting in model.guard.settings],
        "speed": speed | {"speed_ups": speed_ups},
    }


def _plain(setting: Setting) -> Json:
    return {key: finite(value) for key, value in setting._asdict().items()}


def files(card: Json) -> dict[str, bytes]:
    return card_files("card.html.jinja", card, picture=base64.b64encode(_picture(card)).decode())


def _picture(card: Json) -> bytes:
    speed, levels, unit = card["speed"], card["trust_levels"], card["error_unit"]
    errors = {"mlae": "Mean error", "tail": "Worst species, 99th percentile"}
    with drawing():
        xs = [Axis(f"Error left in trusted cells ({unit})", from_zero=True) for _ in errors]
        sheet = Sheet(xs, Axis("Effective speed-up", log=True), list(errors.values()))
        for panel, key in zip(sheet.panels, errors, strict=True):
            for entry, color in zip(speed["speed_ups"], QUANTITY_COLOURS, strict=False):
                solver, seconds = entry["solver_seconds"], speed["seconds_per_cell"]
                gains = [effective_speed_up(solver, seconds, level["flagged"]) for level in levels]
                label = f"A solver of {solver * 1e3:.3g} ms per cell"
                panel.line([level[key] for level in levels], gains, label, color=color)
                mark = {"marker": "o", "linestyle": "", "color": "black"}
                panel.line([card["trust"][key]], [entry["effective"]], "This export", **mark)
        return sheet.save("speed_up", "").png

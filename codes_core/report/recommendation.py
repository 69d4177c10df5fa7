"""The answer: which model to use, how accurate and fast it is, and where it fails."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from codes_core.report.results import Entry, Json, Results
from codes_core.report.text import number, short
from codes_core.search.choice import Wishes, choose

_NAMED = 3
_FEWEST_STEPS = 1000
_NOTABLE_DRIFT = 1e-6
_KEYS = ("mlae", "mlae_ci", "mlae_copy", "lae99", "lae99_ci", "lae99_copy", "mlae_iterative")


class _Candidate(NamedTuple):
    entry: Entry
    lae99: float
    latency: float
    metrics: Json


def recommend(results: Results, wishes: Wishes) -> Json | None:
    """Choose on the validation split, and describe on the test split. None if all models failed."""
    scored = [entry for entry in results.having("lae99") if entry.get("validation")]
    if not scored:
        return None
    choice = choose(
        (
            _Candidate(e, e.get("validation", "lae99"), e.get("latency") or 1, e.get("validation"))
            for e in scored
        ),
        wishes,
    )
    entry = choice.model.entry
    return {
        "architecture": entry.key,
        "name": entry.name,
        "rule": choice.rule,
        "warnings": list(choice.warnings),
        "stable": choice.stable,
        "barely_trained": [e.key for e in scored if _is_barely_trained(e)],
        "most_accurate": min(scored, key=lambda e: e.get("lae99")).key,
        **{key: entry.get(key) for key in (*_KEYS, "interval", "latency", "parameter_count")},
        "mlae_iterative_copy": entry.get("iterative", 0, "mlae_copy"),
        "weaknesses": [*_in_one_shot(results, entry), *_in_a_simulation(results, entry)],
    }


def _is_barely_trained(entry: Entry) -> bool:
    return (entry.get("training", "steps") or math.inf) < _FEWEST_STEPS


def _in_one_shot(results: Results, entry: Entry) -> Iterator[str]:
    unit = results.unit
    rows = sorted(entry.get("per_quantity"), key=lambda row: -row["mlae"])
    worst = ", ".join(f"{short(row['label'])} {number(row['mlae'])}" for row in rows[:_NAMED])
    yield (
        f"Its worst quantities, by mLAE: {worst} {unit}. Its largest single error is "
        f"{number(entry.get('lae100'))} {unit}."
    )
    if lost := [short(row["label"]) for row in rows if row["mlae"] > row["mlae_copy"] + 1e-9]:
        more = f" and {len(lost) - _NAMED} more" if len(lost) > _NAMED else ""
        yield f"It is worse than copying the input for {', '.join(lost[:_NAMED])}{more}."
    over_time = np.array(entry.get("plots", "mlae_over_time"), dtype=float)
    time, time_unit = float(results.times[over_time.argmax()]), results.dataset.about.time_unit
    when = f"{number(time)} {time_unit or ''}".strip()
    yield f"Its mLAE peaks at t = {when}, with {number(float(over_time.max()))} {unit}."


def _in_a_simulation(results: Results, entry: Entry) -> Iterator[str]:
    unit, stepped = results.unit, entry.get("equal_steps")
    runs = [(f"Restarted every {r['interval']} time indices", r) for r in entry.get("iterative")]
    failed = [r for r in stepped[1:] if r["mlae"] is None or r["mlae"] >= r["mlae_copy"]]
    last = (failed or stepped[::-1])[0]
    runs.append((f"After {number(last['steps'])} equal steps to the last time", last))
    for what, run in runs:
        if run["mlae"] is None:
            yield f"{what}, it diverges."
        elif run["mlae"] >= run["mlae_copy"] or run is last:
            verdict = "no better than" if run["mlae"] >= run["mlae_copy"] else "against"
            yield (
                f"{what}, its mLAE is {number(run['mlae'])} {unit}, {verdict} "
                f"{number(run['mlae_copy'])} for copying the input."
            )
    drifts = {name: found["median"] or 0 for name, found in entry.get("conservation").items()}
    if drifts and (drift := max(drifts.values())) > _NOTABLE_DRIFT:
        name = max(drifts, key=drifts.__getitem__)
        yield f"It does not conserve {name}: the median drift is {number(100 * drift)}%."
    probes = [row for row in entry.get("out_of_range") or [] if row["flagged"] is not None]
    if len(probes) > 1:
        yield (
            f"With one input {probes[1]['distance']:.0%} of its trained range too high, its "
            f"ensemble flags {probes[1]['flagged']:.0%} of the trajectories."
        )

"""Fitting a tuning to its budget and its workers: network size, trial length and population."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from codes_core.schema import Record
from codes_core.search import paper
from codes_core.search.spec import TuningSpec
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import Size, Space, searched_names, space_to_json

_UNBUDGETED_TRIAL_SECONDS = 10.0
_UNBUDGETED_TRIALS = 40
_SHORTEST_TRIAL_SECONDS = 0.3
_LONGEST_TRIAL_SHARE = 0.06  # of the budget, which leaves time to train the chosen one longer
_LONGEST_GIVEN_SHARE = 0.5  # of the budget, so that some trial gets to its end
_GPU_SPEED = 30  # roughly, against one core; it only sets how large networks may be
_FINAL_LENGTH, _LONGEST_FINAL_LENGTH = 4, 20  # in trials


class StudyPlan(Record):
    """Fixed and stored when a study starts."""

    space: dict[str, Any]
    steps: int  # of a trial; with `epochs`, of a trial at the space's central batch size
    epochs: int | None = None
    trials: int | None = None  # None: until the budget ends
    population: int = 2
    trial_seconds: float = 0.0  # expected; 0 where it is not known
    shortened: bool = False  # since the length that the user gave did not fit the budget
    starts: list[dict[str, Any]] = Field([])  # the first trials' values
    round: int = 0  # how often its tuning had been extended
    first: int = 0  # its count of trials at that time


@dataclass(frozen=True)
class Outline:
    """What one study can afford."""

    study_seconds: float | None  # of workers' time
    trial_seconds: float
    size: Size
    fewest_steps: int


def search_share(spec: TuningSpec) -> float:
    """The share of the budget after which the later stage takes over."""
    return 0.55 if spec.protocol == "paper" else 0.8


def outline(
    spec: TuningSpec, architecture: str, elapsed: float, slots: int, on_gpu: bool
) -> Outline:
    study_seconds, seconds, share = None, _UNBUDGETED_TRIAL_SECONDS, 1.0
    if spec.budget:
        shares = {name: surrogate_class(name).budget_share for name in spec.architectures or ()}
        share = shares[architecture] / min(shares.values())
        search_seconds = max(0.0, spec.budget * search_share(spec) - elapsed) * slots
        study_seconds = search_seconds * shares[architecture] / sum(shares.values())
        # More time buys both more trials and longer ones. A stated count gets slack to fit in.
        fitting = _clamp(3 * math.sqrt(study_seconds / share), 12, 200)
        trials = 1.4 * spec.trials if spec.trials else max(fitting, 4 * slots / len(shares))
        longest = _LONGEST_TRIAL_SHARE * spec.budget
        seconds = max(_SHORTEST_TRIAL_SECONDS, min(study_seconds / trials, longest))
    seconds = spec.trial_time or seconds
    work = seconds / share * (_GPU_SPEED if on_gpu else 1) / 2.5  # about 1 in the demo
    size = Size(
        width=round(_clamp(96 * work ** (1 / 3), 64, 1024)),
        depth=round(_clamp(4 + math.log(work, 4), 4, 8)),
    )
    is_free = spec.budget and not (spec.trials or spec.trial_time)
    fewest = surrogate_class(architecture).fewest_steps if is_free else 1
    return Outline(study_seconds, seconds, size, fewest)


def fixed_epochs(spec: TuningSpec) -> int | None:
    derived = spec.protocol != "paper" or spec.budget or spec.trial_time
    return spec.epochs or (None if derived else paper.EPOCHS)


def needs_step_time(spec: TuningSpec) -> bool:
    return spec.budget is not None or fixed_epochs(spec) is None


def plan_search(
    spec: TuningSpec,
    room: Outline,
    space: Space,
    steps_per_epoch: int,
    starts: list[dict[str, Any]],
    step_seconds: float | None,
) -> StudyPlan:
    """`step_seconds` is a central configuration's, measured on a worker."""
    epochs = fixed_epochs(spec)
    if epochs is None and step_seconds:
        affordable = _LONGEST_TRIAL_SHARE * (spec.budget or 0) / step_seconds
        fewest = min(room.fewest_steps, affordable)
        steps = round(max(1, fewest, room.trial_seconds / step_seconds))
    else:
        steps = (epochs or 1) * steps_per_epoch
    seconds = steps * (step_seconds or 0.0)
    longest = _LONGEST_GIVEN_SHARE * (spec.budget or math.inf)
    if shortened := bool(spec.epochs or spec.trial_time) and seconds > longest:
        steps, epochs, seconds = math.ceil(steps * longest / seconds), None, longest
    trials = spec.trials
    if trials is None and spec.protocol == "paper":
        trials = paper.TRIALS_PER_NAME * max(1, len(searched_names(space)))
    elif trials is None and spec.budget is None:
        trials = _UNBUDGETED_TRIALS
    expected = float(trials or math.inf)
    if room.study_seconds is not None:
        expected = min(expected, room.study_seconds / (seconds or room.trial_seconds))
    population = round(_clamp(expected / 4, 3, paper.POPULATION))
    return StudyPlan(
        space=space_to_json(space),
        steps=steps,
        epochs=epochs,
        trials=trials,
        population=spec.population
        or (paper.POPULATION if spec.protocol == "paper" else population),
        trial_seconds=seconds,
        shortened=shortened,
        starts=starts,
    )


def plan_fine_tuning(
    spec: TuningSpec, search: StudyPlan, chosen: Mapping[str, Any], trial_seconds: float
) -> StudyPlan:
    space = paper.fine_tuning_space(chosen)
    trials = paper.FINE_TUNING_TRIALS_PER_NAME * max(1, len(searched_names(space)))
    length = paper.FINE_TUNING_LENGTH
    return StudyPlan(
        space=space_to_json(space),
        steps=length * search.steps,
        epochs=search.epochs and length * search.epochs,
        trials=min(trials, spec.trials or trials),
        population=search.population,
        trial_seconds=length * trial_seconds,
    )


def plan_final(
    spec: TuningSpec, chosen: Mapping[str, Any], steps: int, trial_seconds: float, elapsed: float
) -> StudyPlan | None:
    """Train the chosen configuration longer than its trial's `steps`, if there is time."""
    length = float(_FINAL_LENGTH if spec.epochs or not spec.budget else _LONGEST_FINAL_LENGTH)
    if spec.budget:
        length = min(length, 0.95 * (spec.budget - elapsed) / trial_seconds)
    if length < 1.2:
        return None
    return StudyPlan(space=dict(chosen), steps=math.ceil(length * steps), trials=1)


def _clamp(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))

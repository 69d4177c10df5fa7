"""What a worker does in one call: a stretch of a trial, or a measurement of the step time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch

from codes_core.data.dataset import Thinning
from codes_core.errors import Diverged
from codes_core.evaluation.errors import Metrics, error_metrics
from codes_core.evaluation.latency import row_latency, trajectory_latency
from codes_core.model import Model
from codes_core.model_file import model_bytes
from codes_core.search.pruning import RuntimeLimit
from codes_core.training.gate import DeviceGate
from codes_core.training.problem import Problem
from codes_core.training.trainer import Trainer

_SLICE_SECONDS = 0.5  # how long a trial may keep another from timing on their shared GPU


@dataclass
class Outcome:
    """At most one of `error`, `checkpoint`, `model` and `content` is set."""

    seconds: float = 0.0  # all of the worker's time
    training_seconds: float = 0.0  # in training steps, over all of the trial's segments
    step: int = 0
    curve: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    checkpoint: bytes | None = None
    model: bytes | None = None
    content: bytes | None = None  # of a file that a task other than a training makes
    metrics: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class Host:
    """The worker that a task runs on."""

    gate: DeviceGate = field(default_factory=DeviceGate)
    wants_it_back: Callable[[], bool] = bool


@dataclass(frozen=True)
class Task:
    needs_test: ClassVar[bool] = False  # only these get the test split

    @property
    def seconds(self) -> float:
        """How long it means to work."""
        return 0.0

    def run(self, problem: Problem, host: Host) -> Outcome:
        """A task that diverges, raises or runs out of memory says so, and harms no other."""
        start = time.perf_counter()
        try:
            outcome = self._run(problem, host)
        except Diverged as error:
            outcome = Outcome(error=f"diverged: {error}")
        except Exception as error:
            outcome = Outcome(error=_describe(error))
        outcome.seconds = time.perf_counter() - start
        return outcome

    def _run(self, problem: Problem, host: Host) -> Outcome:
        raise NotImplementedError


@dataclass(frozen=True)
class Training(Task):
    architecture: str
    config: dict[str, Any]
    seed: int

    def _trainer(self, problem: Problem, steps: int) -> Trainer:
        return Trainer(problem, problem.new_model(self.architecture, self.config, self.seed), steps)


@dataclass(frozen=True)
class Probe(Training):
    """Measures `step_seconds`, the expected cost of a training step."""

    duration: float = 0.25

    def _run(self, problem: Problem, host: Host) -> Outcome:
        trainer = self._trainer(problem, 10**6)
        with host.gate.hold(alone=False):
            trainer.run_steps(1)
            warm_up = trainer.seconds
            trainer.run_steps(trainer.total_steps, time.perf_counter() + self.duration)
        seconds = (trainer.seconds - warm_up) / (trainer.step - 1)
        metrics = {"step_seconds": seconds * trainer.model.network.cost_growth}
        return Outcome(metrics=metrics | self._more(problem, trainer.model))

    def _more(self, problem: Problem, model: Model) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Segment(Training):
    """Trains from a checkpoint to the next rung, to the end, or for `max_seconds`."""

    total_steps: int
    checkpoint: bytes | None = None
    max_seconds: float = math.inf
    rungs: tuple[float, ...] = ()  # shares of `total_steps`
    runtime_limit: RuntimeLimit | None = None
    time_trajectories: bool = False
    thinning: Thinning = field(default_factory=Thinning)
    scored: bool = True  # on the validation split, at the end
    is_last: bool = False  # after `max_seconds`, give the model as it is

    @property
    def seconds(self) -> float:
        return self.max_seconds

    def _run(self, problem: Problem, host: Host) -> Outcome:
        deadline = time.perf_counter() + self.max_seconds
        trainer = self._trainer(problem.thinned(self.thinning), self.total_steps)
        if self.checkpoint is not None:
            trainer.restore(self.checkpoint)
        rungs = (share * self.total_steps for share in self.rungs)
        rung = next((step for step in rungs if step > trainer.step), math.inf)
        while not trainer.done:
            with host.gate.hold(alone=False):
                at_point = trainer.advance(min(deadline, time.perf_counter() + _SLICE_SECONDS))
            is_up = time.perf_counter() >= deadline or host.wants_it_back()
            if is_up or (at_point and self._is_decision(trainer, rung)):
                break
        outcome = Outcome(training_seconds=trainer.seconds, step=trainer.step, curve=trainer.curve)
        if trainer.done or (self.is_last and time.perf_counter() >= deadline):
            outcome.model, outcome.metrics = self._score(trainer, host.gate)
        else:
            outcome.checkpoint = trainer.checkpoint()
        return outcome

    def _is_decision(self, trainer: Trainer, rung: float) -> bool:
        limit = self.runtime_limit
        too_slow = limit is not None and limit.objection(trainer.curve[-1], self.total_steps)
        return trainer.step >= rung or bool(too_slow)

    def _score(self, trainer: Trainer, gate: DeviceGate) -> tuple[bytes, Metrics]:
        model, dataset = trainer.result(), trainer.problem.dataset
        if not self.scored:
            return model_bytes(model), {}
        with gate.hold(alone=False):
            metrics = error_metrics(model, dataset.validation, dataset.times)
        latency = trajectory_latency if self.time_trajectories else row_latency
        with gate.hold(alone=True):
            metrics["latency"] = latency(model, dataset.validation, dataset.times)
        metrics["parameter_count"] = model.parameter_count
        model.history["validation"] = metrics
        return model_bytes(model), metrics


def _describe(error: Exception) -> str:
    text = " ".join(str(error).split())[:400]
    # torch's CPU allocator raises a plain RuntimeError.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in text:
        return f"out of memory: {text}"
    return f"{type(error).__name__}: {text}"

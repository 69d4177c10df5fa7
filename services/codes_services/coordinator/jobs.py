"""The unit of work between the runs, which decide, and the pool, which executes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from codes_core.data.options import DataOptions
from codes_core.files import write_file
from codes_core.tasks.task import Outcome, Task

# Losses in a row add up to this before a job is given up. One that the job may well have caused
# weighs 4, and the loss of a whole node, which is usually a pre-emption, weighs 1.
MAX_LOSSES = 12
Devices = Mapping[str, str]  # a worker's: the names of its "cpu", and of any "cuda"


@dataclass(frozen=True)
class Lost:
    """The worker went away without an answer."""

    cause: str
    weight: int = 4

    @property
    def verdict(self) -> str:
        return f"{self.cause}, in one try after another"


class Losses(Counter[Hashable]):
    """Of jobs that have no row to keep their count in."""

    def are_too_many(self, job: Hashable, lost: Lost) -> bool:
        self[job] += lost.weight
        return self[job] >= MAX_LOSSES


# Takes the result, and the seconds since the job was sent. It writes its files before it changes
# anything else, so it can be called again after a full disk.
OnResult = Callable[[Outcome | Lost, float], None]


def store_files(result: Outcome | Lost, model: Path, checkpoint: Path) -> None:
    if isinstance(result, Outcome):
        for path, content in ((model, result.model), (checkpoint, result.checkpoint)):
            if content is not None:
                write_file(path, content)


@dataclass(eq=False)
class Job:
    task: Task
    dataset: Path | None
    options: DataOptions
    on_result: OnResult
    owner: str  # the run's id
    started: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Resources:
    """CPUs and GPUs of each node that takes work."""

    nodes: tuple[tuple[int, int], ...] = ()
    devices: frozenset[str] = frozenset()  # the names of those of the workers that have started

    @property
    def has_gpu(self) -> bool:
        return any(gpus for _, gpus in self.nodes)

    def slots(self, gpus_per_trial: float) -> int:
        """How many trials can run at once. Each takes one CPU."""
        if not gpus_per_trial:
            return sum(cpus for cpus, _ in self.nodes)
        per_gpu = int(1 / gpus_per_trial + 1e-9)
        return sum(min(cpus, gpus * per_gpu) for cpus, gpus in self.nodes)

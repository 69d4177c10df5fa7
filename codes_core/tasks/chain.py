"""A training as a chain of segments, and the retries that all jobs share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from codes_core.tasks.outcomes import Failed, Lost, Outcome, Trained
from codes_core.tasks.run_files import RunFiles

MAX_LOSSES = 12  # in a row, by their weights


def checkpoint_name(group: int, number: int) -> str:
    return f"{group}-{number}.checkpoint"


def model_name(group: int, number: int) -> str:
    return f"{group}-{number}.safetensors"


@dataclass(eq=False, kw_only=True)
class Subject:
    """What a job is done for. It has at most one job on a worker."""

    losses: int = 0

    def take(self, outcome: Outcome, files: RunFiles) -> Outcome | None:
        """Return what to act on, or None where a lost job should be tried again."""
        if not isinstance(outcome, Lost):
            self.losses = 0
            return outcome
        self.losses += outcome.weight
        given_up = Failed(f"{outcome.cause}, in one try after another")
        return given_up if self.losses >= MAX_LOSSES else None


@dataclass(eq=False, kw_only=True)
class Chain(Subject):
    """A tuning's trial or a benchmark's training. Each segment goes on from the last checkpoint."""

    number: int
    config: dict[str, Any]
    step: int = 0
    seconds: float = 0.0  # of workers' time
    reason: str | None = None  # why it ended

    @property
    def group(self) -> int:
        """With its number, this tells its files from those of the run's other chains."""
        return 0

    @property
    def model_name(self) -> str:
        return model_name(self.group, self.number)

    @property
    def checkpoint_name(self) -> str:
        return checkpoint_name(self.group, self.number)

    def checkpoint(self, files: RunFiles) -> bytes | None:
        return files.read(self.checkpoint_name) if files.has(self.checkpoint_name) else None

    def take(self, outcome: Outcome, files: RunFiles) -> Outcome | None:
        self.seconds += outcome.seconds
        if isinstance(outcome, Trained):
            self.step = outcome.step
            name = self.model_name if outcome.is_finished else self.checkpoint_name
            files.write(name, outcome.content)
        return super().take(outcome, files)

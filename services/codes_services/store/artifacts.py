"""Where files lie in the artifact folder. No part of a path is a user's text."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from codes_core.data import DEMO_DIGEST, DEMO_PATH


@dataclass(frozen=True)
class Artifacts:
    root: Path

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    def dataset(self, digest: str) -> Path:
        return DEMO_PATH if digest == DEMO_DIGEST else self.datasets / f"{digest}.h5"

    def checkpoint(self, tuning_id: str, study_id: int, number: int) -> Path:
        return self._folder(tuning_id) / f"{study_id}-{number}.checkpoint"

    def model(self, tuning_id: str, study_id: int, number: int) -> Path:
        return self._folder(tuning_id) / f"{study_id}-{number}.safetensors"

    def remove_tuning(self, tuning_id: str) -> None:
        shutil.rmtree(self._folder(tuning_id), ignore_errors=True)

    def _folder(self, tuning_id: str) -> Path:
        return self.root / "tunings" / tuning_id

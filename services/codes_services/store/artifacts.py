"""Where files lie in the artifact folder. No part of a path is a user's text."""

from __future__ import annotations

import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from codes_core.data import DEMO_DIGEST, DEMO_PATH
from codes_services.kinds import kind_of

_ABANDONED_SECONDS = 86400


@dataclass(frozen=True)
class Artifacts:
    root: Path

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    def dataset(self, digest: str) -> Path:
        return DEMO_PATH if digest == DEMO_DIGEST else self.datasets / f"{digest}.h5"

    def datasets_lock(self) -> FileLock:
        """Keeps a file from being removed while it is registered anew."""
        return FileLock(self.root / "datasets.lock")

    def new_upload(self) -> Path:
        """A scratch path. Uploads that a killed controller left are removed."""
        self.datasets.mkdir(parents=True, exist_ok=True)
        for path in self.datasets.glob(".*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
        return self.datasets / f".{uuid.uuid4().hex}.upload"

    def uploaded_model(self, digest: str) -> Path:
        return self.root / "models" / f"{digest}.safetensors"

    def checkpoint(self, run_id: str, study_id: int, number: int) -> Path:
        return self._folder(run_id) / f"{study_id}-{number}.checkpoint"

    def model(self, run_id: str, study_id: int, number: int) -> Path:
        return self._folder(run_id) / f"{study_id}-{number}.safetensors"

    def chunk(self, run_id: str, number: int) -> Path:
        """Of a generation. It counts as a checkpoint."""
        return self.checkpoint(run_id, 0, number)

    def examination(self, run_id: str, number: int) -> Path:
        return self._folder(run_id) / f"{number}.json"

    def report(self, run_id: str) -> Path:
        return self._folder(run_id) / "report.zip"

    def tidy(self, run_id: str, *, checkpoints: bool) -> None:
        """Remove half-written files that a killed coordinator left, and perhaps checkpoints."""
        for path in self._folder(run_id).glob("*"):
            if path.suffix == ".part" or (checkpoints and path.suffix == ".checkpoint"):
                path.unlink(missing_ok=True)

    def remove_run(self, run_id: str) -> None:
        shutil.rmtree(self._folder(run_id), ignore_errors=True)

    def _folder(self, run_id: str) -> Path:
        return self.root / f"{kind_of(run_id)}s" / run_id

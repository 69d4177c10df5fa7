"""A generation from its draws to a registered dataset.

A task solves one or more consecutive chunks. Its file has the first one's number, and those chunks
are done once that file is there.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np

from codes_core.data.dataset import Split
from codes_core.data.hdf5 import read_dataset
from codes_core.data.options import DataOptions
from codes_core.data.writing import FEWEST_TRAJECTORIES, deal, write_dataset
from codes_core.files import write_file
from codes_core.generation.active import POOL
from codes_core.generation.solving import Solve, chunk_size, most_chunks_per_task
from codes_core.generation.spec import GenerationSpec
from codes_core.tasks.task import Outcome
from codes_services.coordinator.jobs import Devices, Job, Losses, Lost
from codes_services.coordinator.run import Run
from codes_services.store.database import Database
from codes_services.store.datasets import add_dataset
from codes_services.store.tables import GenerationRow, State

_MOST_CAUSES = 10
_FAIR_TRIAL = 64  # failures, before a generation is given up for having more of those than results


class GenerationRun(Run):
    row: GenerationRow

    def __init__(self, db: Database, row: GenerationRow) -> None:
        super().__init__(db, row, None, DataOptions())
        self.spec = GenerationSpec.model_validate(row.spec)
        self._size = chunk_size(self.spec)
        self._left = self._chunks = math.ceil(self.spec.trajectories / self._size)
        self._again: deque[tuple[int, Solve]] = deque()
        self._losses = Losses()
        self._error: str | None = None
        row.solved, row.failures = 0, {}
        self._tasks = self._draw({number: self._count(number) for number in self._files()})

    def _files(self) -> list[int]:
        return [n for n in range(self._chunks) if self.db.artifacts.chunk(self.row.id, n).exists()]

    @property
    def has_begun(self) -> bool:
        return self._left < self._chunks

    def demand(self) -> int:
        return self._left

    def _draw(self, done: dict[int, int]) -> Iterator[tuple[int, Solve]]:
        """Yield the tasks that are left. `done` has the count of chunks in each file."""
        # The salt keeps an addition from drawing its dataset's own validation and test states.
        spec, sampler = self.spec, self.spec.sampler(salt=self.row.base or "")
        model = (
            self.db.artifacts.uploaded_model(spec.active.model).read_bytes()
            if spec.active
            else None
        )
        number, most = 0, most_chunks_per_task(spec)
        while number < self._chunks:
            # Tasks shrink towards the end, so that all workers finish together.
            wanted = min(most, math.ceil((self._chunks - number) / (2 * max(1, self.slots))))
            chunks = done.get(number) or next(
                n for n in range(1, wanted + 1) if n == wanted or number + n in done
            )
            count = min(chunks * self._size, spec.trajectories - number * self._size)
            draws = sampler.take(count * (POOL if model else 1))
            if number not in done:
                yield number, Solve(spec, *draws, model)
            number += chunks

    def next_job(self, devices: Devices) -> Job | None:
        found = self._again.popleft() if self._again else next(self._tasks, None)
        return found and self._job(found[1], partial(self._record, *found))

    def _record(self, number: int, task: Solve, result: Outcome | Lost, seconds: float) -> None:
        if isinstance(result, Lost):
            self._again.append((number, task))
            if self._losses.are_too_many(number, result):
                self._error = f"a solve could not end: {result.verdict}"
        elif result.content is None:
            self._error = result.error
        else:
            write_file(self.db.artifacts.chunk(self.row.id, number), result.content)
            self._count(number)
            self._store()

    def _count(self, number: int) -> int:
        """Add a file's results to the totals, and return the count of its chunks."""
        failures = self.row.failures
        with np.load(self.db.artifacts.chunk(self.row.id, number)) as chunk:
            self.row.solved += (solved := len(chunk["params"]))
            chunks = math.ceil((solved + len(chunk["causes"])) / self._size)
            for cause, start in zip(
                chunk["causes"].tolist(), chunk["failed"].tolist(), strict=True
            ):
                key = cause if cause in failures or len(failures) < _MOST_CAUSES else "other causes"
                failures.setdefault(key, {"count": 0, "first": start})["count"] += 1
        self._left -= chunks
        return chunks

    def _store(self, **values: object) -> bool:
        return super()._store(solved=self.row.solved, failures=self.row.failures, **values)

    def progress(self) -> None:
        solved, counts = self.row.solved, {k: v["count"] for k, v in self.row.failures.items()}
        failed = sum(counts.values())
        hopeless = failed > solved and (failed >= _FAIR_TRIAL or not self._left)
        if self._error is not None:
            self._end(State.FAILED, self._error)
        elif hopeless or (not self._left and solved < FEWEST_TRAJECTORIES):
            for number in self._files():  # or a resume, with the solver mended, would not try
                self.db.artifacts.chunk(self.row.id, number).unlink()
            cause = max(counts, key=counts.__getitem__)
            self._end(State.FAILED, f"{failed:,} of {failed + solved:,} solves failed: {cause}")
        elif not self._left:
            left_out = f"; {failed:,} solves failed and are left out" if failed else ""
            self._end(
                State.COMPLETED, f"{solved:,} trajectories{left_out}", dataset=self._register()
            )

    def _register(self) -> dict[str, object]:
        spec, roles, kept = self.spec, deal(self.row.solved, self.spec.seed), list[Split]()
        if self.row.base is not None:
            base = read_dataset(self.db.artifacts.dataset(self.row.base))
            kept = [base.train, base.validation, base.test]
            roles = np.repeat([0, 1, 2, 0], [*map(len, kept), self.row.solved])

        def parts() -> Iterator[Split]:
            for split in kept:
                yield from (split[i : i + self._size] for i in range(0, len(split), self._size))
            for number in self._files():
                with np.load(self.db.artifacts.chunk(self.row.id, number)) as chunk:
                    yield Split(chunk["states"], chunk["params"])

        scratch = self.db.artifacts.new_upload()
        try:
            write_dataset(scratch, spec.describe(), spec.times.grid, roles, parts())
            return add_dataset(self.db, self.row.name, scratch).summary
        finally:
            scratch.unlink(missing_ok=True)

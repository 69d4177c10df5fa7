"""The workers: one disposable Ray actor per slot."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from codes_core.data.hdf5 import read_dataset
from codes_core.training.segment import Outcome
from codes_services.coordinator.jobs import Job, Lost, Resources
from codes_services.worker.slot import Slot

log = logging.getLogger(__name__)

_IDLE_SECONDS = 60.0  # after which a slot is given back, so that its node can be scaled away
_RESOURCE_SECONDS = 1.0


@dataclass(eq=False)
class Worker:
    actor: Any
    gpus: float
    call: ray.ObjectRef | None  # its start-up, or its job
    job: Job | None = None
    idle_since: float = field(default_factory=time.monotonic)


class Pool:
    def __init__(self, address: str) -> None:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        self._actor_class: Any = ray.remote(Slot)
        self._workers: list[Worker] = []
        self._datasets: dict[Path, ray.ObjectRef] = {}
        self._resources = Resources()
        self._looked = -_RESOURCE_SECONDS

    @property
    def resources(self) -> Resources:
        if time.monotonic() - self._looked >= _RESOURCE_SECONDS:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            counts = tuple((int(n.get("CPU", 0)), int(n.get("GPU", 0))) for n in nodes)
            self._resources, self._looked = Resources(counts), time.monotonic()
        return self._resources

    def jobs(self) -> list[Job]:
        return [worker.job for worker in self._workers if worker.job is not None]

    def idle(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.call is None]

    def resize(self, demand: Mapping[float, int]) -> None:
        """Start and stop actors to serve `demand`: how many jobs could run, by GPUs per job."""
        targets = self._targets(demand)
        for gpus in {worker.gpus for worker in self._workers} | set(targets):
            workers = [worker for worker in self._workers if worker.gpus == gpus]
            missing = targets.get(gpus, 0) - len(workers)
            for _ in range(missing):
                actor = self._actor_class.options(num_cpus=1, num_gpus=gpus).remote(gpus)
                self._workers.append(Worker(actor, gpus, actor.ready.remote()))
            wanted_by_others = bool(set(targets) - {gpus})
            spare = sorted((w for w in workers if w.job is None), key=lambda w: w.call is None)
            for worker in spare[: max(0, -missing)]:
                if wanted_by_others or time.monotonic() - worker.idle_since > _IDLE_SECONDS:
                    self._discard(worker)

    def _targets(self, demand: Mapping[float, int]) -> dict[float, int]:
        kinds = sorted((gpus for gpus, count in demand.items() if count), reverse=True)
        if len(kinds) == 1:
            # An autoscaler sees only requests that wait, so ask for more than there is.
            slots = self.resources.slots(kinds[0])
            return {kinds[0]: min(demand[kinds[0]], slots + max(1, slots // 4))}
        targets: dict[float, int] = {}
        for gpus in kinds:  # jobs on a GPU get their CPUs first
            slots = self.resources.slots(gpus)
            share = slots // sum(map(bool, kinds)) if gpus else slots - sum(targets.values())
            targets[gpus] = min(demand[gpus], max(1, share))
        return targets

    def submit(self, worker: Worker, job: Job) -> None:
        if job.dataset not in self._datasets:
            self._datasets[job.dataset] = ray.put(read_dataset(job.dataset).without_test())
        worker.job = job
        worker.call = worker.actor.run.remote(job.task, [self._datasets[job.dataset]], job.options)

    def collect(self, timeout: float) -> list[tuple[Job, Outcome | Lost]]:
        """Wait for the first call to end, and give the results of all that have."""
        calls = {worker.call: worker for worker in self._workers if worker.call is not None}
        if not calls:
            time.sleep(timeout)
            return []
        ray.wait(list(calls), timeout=timeout)
        results = []
        for call in ray.wait(list(calls), num_returns=len(calls), timeout=0)[0]:
            worker = calls[call]
            job, result = worker.job, self._result(worker)
            if job is not None:
                results.append((job, result))
        return results

    def _result(self, worker: Worker) -> Outcome | Lost:
        try:
            result = ray.get(worker.call)  # type: ignore[arg-type]
        except RayError as error:
            log.warning("lost a worker: %s", error)
            self._discard(worker)
            return Lost(_cause(error))
        worker.call, worker.job, worker.idle_since = None, None, time.monotonic()
        return result

    def abort(self, owner: str) -> None:
        """Stop a tuning's jobs. Their actors go too, so no stale result can arrive."""
        for worker in list(self._workers):
            if worker.job is not None and worker.job.owner == owner:
                self._discard(worker)

    def release(self) -> None:
        """Give back every slot, as a coordinator does when it stops leading."""
        for worker in list(self._workers):
            self._discard(worker)
        self._datasets.clear()

    def keep_datasets(self, needed: set[Path]) -> None:
        self._datasets = {path: ref for path, ref in self._datasets.items() if path in needed}

    def _discard(self, worker: Worker) -> None:
        self._workers.remove(worker)
        ray.kill(worker.actor)


def _cause(error: RayError) -> str:
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "out of memory: its node had to end it"
    if isinstance(error, ray.exceptions.RayTaskError):
        return f"{type(error.cause).__name__}: {error.cause}"
    return "its worker died, as happens when memory runs out"

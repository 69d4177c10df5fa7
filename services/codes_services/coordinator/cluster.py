"""Every call that the coordinator makes to Ray."""

from __future__ import annotations

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeAlias

import ray
from ray._private.state import state as ray_state
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from codes_core.data.hdf5 import read_dataset
from codes_core.tasks.outcomes import Lost
from codes_services.coordinator.resources import Order, Resources
from codes_services.worker.slot import Slot

log = logging.getLogger(__name__)

Actor: TypeAlias = Any
Call: TypeAlias = Any


class Cluster:
    def __init__(self, address: str) -> None:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        options: dict[str, Any] = {"concurrency_groups": {"control": 1}}
        self._actor_class: Any = ray.remote(**options)(Slot)
        self._datasets: dict[tuple[Path, bool], ray.ObjectRef] = {}

    def look(self) -> tuple[Resources, Collection[str]]:
        """What the nodes that stay offer, and the ids of those that are leaving."""
        leaving = ray_state.get_draining_nodes()
        nodes = [n["Resources"] for n in ray.nodes() if n["Alive"] and n["NodeID"] not in leaving]
        counts = tuple((int(n.get("CPU", 0)), int(n.get("GPU", 0))) for n in nodes)
        return Resources(counts), leaving

    def start(self, gpus: float) -> tuple[Actor, Call]:
        """A new actor, and a call that gives its node's id and devices once it is ready."""
        actor = self._actor_class.options(num_cpus=1, num_gpus=gpus).remote(gpus)
        return actor, actor.ready.remote()

    def ping(self, actor: Actor) -> Call:
        return actor.ready.remote()

    def send(self, actor: Actor, order: Order, number: int) -> Call:
        task = order.job.task
        if order.dataset is None:
            return actor.run.remote(number, task, [], order.options)
        key = (order.dataset, task.needs_test)
        if key not in self._datasets:
            dataset = read_dataset(order.dataset)
            self._datasets[key] = ray.put(dataset if task.needs_test else dataset.without_test())
        return actor.run.remote(number, task, [self._datasets[key]], order.options)

    def hand_back(self, actor: Actor, number: int) -> None:
        actor.hand_back.remote(number)

    def wait(self, calls: list[Call], timeout: float) -> list[Call]:
        """Wait for the first call to end, and give all that have."""
        ray.wait(calls, timeout=timeout)
        return ray.wait(calls, num_returns=len(calls), timeout=0)[0]

    def result(self, call: Call) -> Any:
        try:
            return ray.get(call)
        except RayError as error:
            log.warning("lost a worker: %s", error)
            return _lost(error)

    def kill(self, actor: Actor) -> None:
        ray.kill(actor)

    def keep_datasets(self, needed: Collection[Path | None]) -> None:
        self._datasets = {key: ref for key, ref in self._datasets.items() if key[0] in needed}


def _lost(error: RayError) -> Lost:
    if isinstance(error, OutOfMemoryError):
        return Lost("out of memory: its node had to end it")
    if isinstance(error, RayTaskError):
        return Lost(f"{type(error.cause).__name__}: {error.cause}")
    if getattr(error, "actor_init_failed", False):
        return Lost(str(error).strip().splitlines()[-1])
    if "worker process has died" in str(error):  # which only a living node can report
        return Lost("its worker died, as happens when memory runs out")
    return Lost("its node was lost, or could not be reached", weight=1)

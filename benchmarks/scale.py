"""The coordinator and the controller at scale, on PostgreSQL: `python -m benchmarks.scale`.

Workers are simulated: they wait and make their results up. All else is the real code. Set
OMP_NUM_THREADS=1, as the service does for its coordinator.
"""

import argparse
import gc
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import psutil

from codes_services.settings import Settings
from codes_services.store.database import Database
from codes_services.store.runs import request
from codes_services.store.tunings import find_tuning, studies_of
from tests.support.postgres import Postgres
from tests.support.processes import Service, wait_for
from tests.support.simulated import SimulatedCluster, coordinating, queue, share_of_trial

WORKERS, TRIAL_SECONDS = 256, 30


def cost_per_trial(cluster: SimulatedCluster, at: int) -> float:
    """Trials take no time, so the time between two starts is the coordinator's cost."""
    cluster.trial_starts.clear()
    wait_for(lambda: len(cluster.trial_starts) > at + 50, "the trials", 3600)
    return (cluster.trial_starts[at + 50] - cluster.trial_starts[at - 50]) / 100


def stop(db: Database, tuning: str) -> None:
    request(db, tuning, "cancel")
    wait_for(lambda: find_tuning(db, tuning).settled, "the cancel")


def with_many_workers(
    cluster: SimulatedCluster, title: str, meanwhile: Callable[[], object]
) -> None:
    draw = random.Random(0)
    cluster.seconds = lambda job: TRIAL_SECONDS * share_of_trial(job.task) * draw.uniform(0.9, 1.1)
    cluster.slots, start = WORKERS, time.monotonic() + TRIAL_SECONDS  # by when all have begun
    end = start + 2 * TRIAL_SECONDS
    while time.monotonic() < end:
        meanwhile()
        time.sleep(0.5)
    busy = sum(max(0, min(b, end) - max(a, start)) for _, a, b in cluster.spans)
    each = busy / sum(start < began < end for began in cluster.trial_starts)
    print(f"{title}: {busy / WORKERS / (end - start):.1%} busy, with trials of {each:.1f} s")
    cluster.slots, cluster.seconds = 8, lambda job: 0


def whole_trials(db: Database, cluster: SimulatedCluster) -> None:
    tuning = queue(db, trials=100_000, epochs=1)
    print(f"per trial: {cost_per_trial(cluster, 100) * 1e3:.0f} ms at 100")
    stop(db, tuning)
    tuning = queue(db, trials=100_000, epochs=1, pruning=False)
    with_many_workers(cluster, f"{WORKERS} workers, without pruning", lambda: None)
    stop(db, tuning)


def one_long_tuning(db: Database, cluster: SimulatedCluster, url: str, trials: int) -> None:
    tuning = queue(db, trials=100_000, epochs=1)
    print(f"per trial: {cost_per_trial(cluster, trials) * 1e3:.0f} ms at {trials:,}")
    paths = [f"/v1/tunings/{tuning}{tail}" for tail in ("", "/pareto")]
    paths += [f"/v1/studies/{studies_of(db, tuning)[0].id}/{x}" for x in ("pareto", "hypervolume")]
    seconds: dict[str, list[float]] = {path: [] for path in paths}
    with httpx.Client(base_url=url) as client:

        def ask() -> None:
            for path in paths:
                seconds[path].append(client.get(path).raise_for_status().elapsed.total_seconds())

        with_many_workers(cluster, f"{WORKERS} workers, with pruning", ask)
    for path, values in seconds.items():
        print(f"GET {path}: p95 {np.percentile(values, 95) * 1e3:.0f} ms of {len(values)}")
    stop(db, tuning)


def many_tunings(db: Database, postgres: Postgres, service: Service, count: int) -> None:
    connections = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    processes = [psutil.Process(), psutil.Process(service.server.process.pid)]
    for n in range(1, count + 1):
        service.run(dataset="demo", architectures=["fcnn"], trials=10, epochs=1)
        if n in (10, count // 2, count):
            gc.collect()
            ours, controller = (process.memory_info().rss / 1e6 for process in processes)
            print(
                f"after {n} tunings: {postgres.execute(connections)[0][0]} connections, "
                f"coordinator {ours:.0f} MB, controller {controller:.0f} MB"
            )
    print(f"{len(list(db.artifacts.root.rglob('*.checkpoint')))} checkpoints are left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--tunings", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        url = postgres.new_database()
        db = Database(Settings(home=Path(folder) / "home", database_url=url))
        # The service's own coordinator finds no Ray there, so the simulated one leads.
        where = {"database_url": url, "ray_address": "127.0.0.1:9"}
        with (
            coordinating(db, SimulatedCluster(8, lambda job: 0)) as cluster,
            closing(Service(Path(folder), arguments=["--no-dashboard"], **where)) as service,
        ):
            many_tunings(db, postgres, service, options.tunings)
            whole_trials(db, cluster)
            if options.trials:
                one_long_tuning(db, cluster, service.url, options.trials)


if __name__ == "__main__":
    main()

"""The coordinator and the controller at scale, on PostgreSQL: `python -m benchmarks.scale`.

Workers are simulated: they wait and make their results up. All else is the real code. Set
OMP_NUM_THREADS=1, as the service does for its coordinator.
"""

import argparse
import gc
import random
import tempfile
import time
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


def one_long_tuning(db: Database, cluster: SimulatedCluster, url: str, trials: int) -> None:
    short, early = queue(db, trials=100_000, epochs=1), cost_per_trial(cluster, 100)
    stop(db, short)
    tuning = queue(db, trials=100_000, epochs=1)
    late = cost_per_trial(cluster, trials)
    print(f"per trial: {early * 1e3:.0f} ms at 100, {late * 1e3:.0f} ms at {trials:,}")

    draw = random.Random(0)
    cluster.seconds = lambda job: TRIAL_SECONDS * share_of_trial(job.task) * draw.uniform(0.9, 1.1)
    cluster.slots, begin = WORKERS, time.monotonic()
    end, study = begin + 5 * TRIAL_SECONDS, studies_of(db, tuning)[0].id
    paths = [f"/v1/tunings/{tuning}{tail}" for tail in ("", "/pareto")]
    paths += [f"/v1/studies/{study}/{tail}" for tail in ("pareto", "hypervolume")]
    seconds: dict[str, list[float]] = {path: [] for path in paths}
    with httpx.Client(base_url=url) as client:
        while time.monotonic() < end:
            for path in paths:
                seconds[path].append(client.get(path).raise_for_status().elapsed.total_seconds())
                time.sleep(0.2)
    for title, start in (("from the moment they join", begin), ("once all work", begin + 30)):
        busy = sum(max(0, min(b, end) - max(a, start)) for _, a, b in cluster.spans)
        print(f"{WORKERS} workers are {busy / WORKERS / (end - start):.1%} busy, {title}")
    for path, values in seconds.items():
        print(f"GET {path}: p95 {np.percentile(values, 95) * 1e3:.0f} ms of {len(values)}")
    started = sum(begin < start < end for start in cluster.trial_starts)
    print(f"with pruning, a trial took {WORKERS * (end - begin) / started:.0f} s on average")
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
            one_long_tuning(db, cluster, service.url, options.trials)


if __name__ == "__main__":
    main()

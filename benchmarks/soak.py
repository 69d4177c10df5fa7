"""Seeded random kills during one tuning, on PostgreSQL and Ray: `python -m benchmarks.soak`.

It ends by checking the trial count, that no result changed, that Optuna agrees, and that each
trial has the error of a training that was never interrupted.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.faults import STEPS_PER_SEGMENT, Cluster
from tests.support.processes import PLUGIN, alive, send

WEIGHTS = {"slot": 40, "node": 15, "coordinator": 20, "controller": 10, "postgresql": 10, "head": 5}


def kill(cluster: Cluster, part: str) -> None:
    service = cluster.service
    if part == "slot":
        send(signal.SIGKILL, service.workers[0].part("ray::Slot")[:1])
    elif part == "node":
        send(signal.SIGKILL, service.workers.pop().whole())
        service.add_worker(2, wait=False)
    elif part == "coordinator":
        send(signal.SIGKILL, service.server.part("codes_services.coordinator"))
    elif part == "controller":
        service.server.process.kill()
        service.start()
    elif part == "postgresql":
        cluster.postgres.stop()
        cluster.postgres.start()
    else:
        send(signal.SIGKILL, cluster.head.whole())
        cluster.start_head()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sys.path.append(str(PLUGIN))
    draw, started = random.Random(options.seed), time.monotonic()
    parts = draw.choices(list(WEIGHTS), list(WEIGHTS.values()), k=options.kills)
    processes: set[psutil.Process] = set()
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder), "60s")) as cluster:
        tuning, seen = cluster.launch(trials=4 * options.kills, steps=30), []
        for part in parts:
            seen += cluster.wait_for_progress(tuning)
            processes |= set(psutil.Process().children(recursive=True))
            time.sleep(draw.uniform(0, 1))
            kill(cluster, part)
        during = sum(trial["state"] == "complete" for trial in cluster.trials(tuning))
        cluster.check(tuning, seen)
        redone = len(cluster.steps()) - 30 * (4 * options.kills + 4)
    print(f"{options.kills} kills in {time.monotonic() - started:.0f} s: {dict(Counter(parts))}")
    print(f"all {4 * options.kills} trials are whole; {during} ended between the kills")
    print(f"{redone / STEPS_PER_SEGMENT / options.kills:.2f} segments were redone per kill")
    print(f"{len(alive(processes))} processes are left")


if __name__ == "__main__":
    main()

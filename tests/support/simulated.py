"""The real coordinator on a cluster whose workers only wait, and make their results up."""

import math
import random
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import optuna

from codes_core.search.spec import TuningSpec
from codes_core.tasks.segment import Probe
from codes_core.tasks.task import Outcome
from codes_services.coordinator.jobs import Resources
from codes_services.coordinator.loop import coordinate
from codes_services.coordinator.pool import Pool
from codes_services.store.datasets import find_dataset
from codes_services.store.tunings import create_tuning

optuna.logging.set_verbosity(optuna.logging.WARNING)
DEVICES = {"cpu": "made up"}


def queue(db, **fields):
    spec = TuningSpec.parse(
        {"dataset": "demo", "architectures": "fcnn", "warm_start": False} | fields
    ).with_defaults()
    return create_tuning(db, spec, find_dataset(db, "demo").summary | {"error_unit": "dex"}).id


def outcome(task, rollout=0.1):
    """Wide networks are accurate and slow, and the best learning rate is 0.01."""
    if isinstance(task, Probe):
        return Outcome(metrics={"step_seconds": 1e-3})
    width, seconds = task.config["hidden_width"], task.total_steps * 1e-3
    off = 1 + abs(math.log(task.config["learning_rate"] / 0.01))
    off *= random.Random(str(task.config)).uniform(1, 1.02)
    error = off * 1e3 / width / task.total_steps**0.5
    metrics = {"lae99": error, "latency": width * 1e-8, "mlae": error / 9, "temperature_lae": 0.01}
    metrics |= {"mlae_iterative": rollout, "mlae_copy": 1}
    shares = [share for share in task.rungs if share * task.total_steps > _step(task)]
    curve = [
        {"step": math.ceil(task.total_steps * k / 8), "epoch": k, "seconds": seconds * k / 8}
        | {"mlae": error / k}
        | ({"rung": k / 8, "lae99": error * 8 / k} if k / 8 in task.rungs else {})
        for k in range(1, 9)
        if k / 8 <= min(shares, default=1)
    ]
    step = curve[-1]["step"]
    result = Outcome((step - _step(task)) * 1e-3, step * 1e-3, step, curve)
    if step == task.total_steps and task.timing is not None:
        result.model, result.metrics = bytes(100_000), metrics
    else:
        result.checkpoint = b"%d" % step + b" " * 300_000
        early = task.time_early and task.timing is not None
        result.metrics = {"latency": metrics["latency"]} if early else {}
    return result


def _step(segment):
    return int(segment.checkpoint[:20]) if segment.checkpoint else 0


def share_of_trial(task):
    return 0 if isinstance(task, Probe) else outcome(task).seconds / task.total_steps * 1e3


@dataclass(eq=False)
class Call:
    due: float
    result: object


class SimulatedCluster:
    """`seconds(job)` is how long a job takes. `spans` holds each job's owner, start and end."""

    def __init__(self, slots, seconds, started=("node", DEVICES)):
        self.slots, self.seconds, self.started = slots, seconds, started
        self.spans, self.actors, self.trial_starts = [], [], []

    def look(self):
        return Resources(((self.slots, 0),)), ()

    def start(self, gpus):
        self.actors.append(actor := Call(math.inf, self.started))
        actor.gpus = gpus
        return actor, actor

    def ping(self, actor):
        return Call(0, self.started)

    def send(self, actor, job, number):
        now = time.monotonic()
        if getattr(job.task, "checkpoint", True) is None:
            self.trial_starts.append(now)
        self.spans.append((job.owner, now, now + self.seconds(job)))
        return Call(self.spans[-1][2], outcome(job.task))

    def wait(self, calls, timeout):
        for actor in [actor for actor in self.actors if not actor.gpus][: self.slots]:
            actor.due = 0
        time.sleep(max(0, min(timeout, min(call.due for call in calls) - time.monotonic())))
        now = time.monotonic()
        return [call for call in calls if call.due <= now]

    def result(self, call):
        return call.result

    def kill(self, actor):
        self.actors.remove(actor)

    def hand_back(self, actor, number):
        pass

    def keep_datasets(self, needed):
        pass


@contextmanager
def coordinating(db, cluster):
    stopping = threading.Event()
    thread = threading.Thread(target=coordinate, args=(db, Pool(cluster, 600), stopping))
    thread.start()
    try:
        yield cluster
    finally:
        stopping.set()
        thread.join()

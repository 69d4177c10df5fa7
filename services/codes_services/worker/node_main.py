"""The process of a `Node`: runs `ray start`, and takes it all down when standard input closes.

Ray runs in a fork, because it leaves by `os._exit` when one of its processes dies.
"""

from __future__ import annotations

import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from codes_services.disk import scratch_folder, short_temp_folder

LEAVING_SECONDS = 22  # Slurm and Kubernetes allow 30 by default


def allotted_cpus() -> int:
    """Ray counts a container's quota, but neither an affinity mask nor Slurm's allocation."""
    from ray._private.utils import get_num_cpus

    limits = [int(get_num_cpus())]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return max(1, min(limits + ([int(slurm)] if slurm else [])))


def _take_sigterm() -> None:
    """Let SIGTERM reach `ray start`, which then drains the node, but none of its children."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    threading.Event().wait()


def _run_ray(arguments: list[str]) -> None:
    from ray._private import ray_constants, services
    from ray.scripts.scripts import start

    if "--head" not in arguments:
        threading.Thread(target=_take_sigterm, daemon=True).start()
        if not ray_constants.ENABLE_RAY_CLUSTER:
            # Ray's one switch for keeping to loopback also forbids joining a head on loopback.
            ray_constants.ENABLE_RAY_CLUSTER = True
            services.get_node_ip_address = lambda address=None: "127.0.0.1"
    if not any(argument.startswith("--num-cpus") for argument in arguments):
        arguments.append(f"--num-cpus={allotted_cpus()}")
    try:
        start.main(arguments, standalone_mode=False)
    except Exception as error:
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", flush=True)


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _raylets(ray: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [child for child in ray.children() if child.name() == "raylet"]
    return []


def _drain(ray: psutil.Process) -> None:
    """The coordinator sees the drain and fetches checkpoints. The idle raylet then ends."""
    deadline, raylets = time.monotonic() + LEAVING_SECONDS, _raylets(ray)
    with suppress(psutil.Error):
        ray.terminate()
    while any(map(_runs, raylets)) and time.monotonic() < deadline:
        time.sleep(0.1)


def _watch(ray: psutil.Process) -> bool:
    """Returns True when told to leave, and False when Ray has ended by itself."""
    raylets: list[psutil.Process] = []
    while not select.select([sys.stdin], [], [], 0.25)[0]:
        raylets = raylets or _raylets(ray)
        if not all(map(_runs, [ray, *raylets])):  # `ray start` outlives a raylet's clean end
            return False
    return True


def main(arguments: list[str], scratch: Path) -> int:
    # Slurm and systemd signal every process of a job. Ray's must live to hand back their work.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    pid = os.fork()
    if pid == 0:
        try:
            # One level down, since Ray opens its folder to all users.
            _run_ray([f"--temp-dir={scratch}/r", *arguments])
        finally:
            os._exit(1)
    ray = psutil.Process(pid)
    try:
        told = _watch(ray)
        if told and "--head" not in arguments:
            _drain(ray)
        return 0 if told else 1
    finally:
        end_session(os.getpid())


def end_session(leader: int) -> None:
    """Kill the other processes of a node's session, which include those that lost their parent."""
    for _ in range(50):
        members = []
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                if os.getsid(pid) == leader and _runs(process := psutil.Process(pid)):
                    process.kill()
                    members.append(process)
        if not members:
            return
        time.sleep(0.1)


if __name__ == "__main__":
    with scratch_folder(short_temp_folder()) as folder:
        sys.exit(main(sys.argv[1:], folder))

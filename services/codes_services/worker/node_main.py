"""The process of a `Node`: runs `ray start`, and takes it all down when standard input closes.

Ray runs in a fork, because it leaves by `os._exit` when one of its processes dies.
"""

from __future__ import annotations

import os
import select
import shutil
import signal
import sys
import tempfile
from contextlib import suppress

import psutil

from codes_core.files import short_temp_folder


def allotted_cpus() -> int:
    """Ray counts a container's quota, but neither an affinity mask nor Slurm's allocation."""
    from ray._private.utils import get_num_cpus

    limits = [int(get_num_cpus())]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return max(1, min(limits + ([int(slurm)] if slurm else [])))


def _run_ray(arguments: list[str]) -> None:
    from ray._private import ray_constants, services
    from ray.scripts.scripts import start

    if not ray_constants.ENABLE_RAY_CLUSTER and "--head" not in arguments:
        # Ray's one switch for keeping to loopback also forbids joining a head on loopback.
        ray_constants.ENABLE_RAY_CLUSTER = True
        services.get_node_ip_address = lambda address=None: "127.0.0.1"
    if not any(argument.startswith("--num-cpus") for argument in arguments):
        arguments.append(f"--num-cpus={allotted_cpus()}")
    try:
        start.main(arguments, standalone_mode=False)
    except Exception as error:
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", flush=True)


def _take_down(is_head: bool) -> None:
    processes = psutil.Process().children(recursive=True)
    raylets = []
    for process in [] if is_head else processes:
        with suppress(psutil.Error):
            if process.name() == "raylet":  # it tells the head, which saves that a time-out
                process.terminate()
                raylets.append(process)
    psutil.wait_procs(raylets, timeout=2)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), timeout=5)


def main(arguments: list[str]) -> int:
    scratch = tempfile.mkdtemp(prefix="codes-", dir=short_temp_folder())
    ray = os.fork()
    if ray == 0:
        try:
            # One level down, since Ray opens its folder to all users.
            _run_ray([*arguments, f"--temp-dir={scratch}/r"])
        finally:
            os._exit(1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            while not select.select([sys.stdin], [], [], 0.2)[0]:
                if os.waitpid(ray, os.WNOHANG)[0]:
                    return 1
        return 0
    finally:
        _take_down("--head" in arguments)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

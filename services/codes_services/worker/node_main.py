"""The process of a `Node`: runs `ray start`, and takes it all down when standard input closes."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress

import psutil
from ray._private.utils import get_num_cpus
from ray.scripts.scripts import start

from codes_core.files import short_temp_folder


def allotted_cpus() -> int:
    """Ray counts a container's quota, but neither an affinity mask nor Slurm's allocation."""
    limits = [int(get_num_cpus())]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return max(1, min(limits + ([int(slurm)] if slurm else [])))


def _take_down(scratch: str | None, status: int) -> None:
    processes = psutil.Process().children(recursive=True)
    if scratch is None:  # a node that leaves a cluster tells the head, which saves it a time-out
        raylets = []
        for process in processes:
            with suppress(psutil.Error):
                if process.name() == "raylet":
                    process.terminate()
                    raylets.append(process)
        psutil.wait_procs(raylets, timeout=2)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), timeout=5)
    if scratch is not None:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status)


def main(arguments: list[str]) -> None:
    scratch = None
    if "--head" in arguments:
        scratch = tempfile.mkdtemp(prefix="codes-", dir=short_temp_folder())
        arguments.append(f"--temp-dir={scratch}")
    if not any(argument.startswith("--num-cpus") for argument in arguments):
        arguments.append(f"--num-cpus={allotted_cpus()}")

    def watch_parent() -> None:
        sys.stdin.buffer.read()
        _take_down(scratch, 0)

    threading.Thread(target=watch_parent, daemon=True).start()
    try:
        start.main(arguments, standalone_mode=False)
    except Exception as error:
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", flush=True)
    finally:
        _take_down(scratch, 1)


if __name__ == "__main__":
    main(sys.argv[1:])

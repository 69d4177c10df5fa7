"""Starting a Ray node. Every node of ours starts here, so that none calls out.

By default a Ray head asks cloud metadata addresses where it runs, even with usage statistics off,
and listens on the machine's outside address.
"""

from __future__ import annotations

import fcntl
import glob
import json
import os
import site
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from codes_services.disk import is_abandoned
from codes_services.errors import ServiceError
from codes_services.worker.node_main import LEAVING_SECONDS, end_session

_START_SECONDS = 120
_STARTED = "Ray runtime started"
_WITHHELD = ("CODES_DATABASE_", "CODES_TOKEN", "PG")  # the starts of names of our secrets


def ray_environment(token: str | None, loopback: bool) -> dict[str, str]:
    """What every process that imports Ray needs, set before the import."""
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if loopback else "1",  # 0 keeps to 127.0.0.1
        "RAY_COLOR_PREFIX": "0",
        "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
    }
    return environment | ({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token} if token else {})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@dataclass(frozen=True)
class NodeSpec:
    home: Path  # a folder in CODES_HOME that stands in for the user's home folder
    token: str | None
    loopback: bool
    join: str | None = None  # the head's HOST:PORT; without it this node is the head
    port: int = 0  # the head's own
    cpus: int | None = None  # default: all that are allotted
    gpus: int | None = None
    flags: tuple[str, ...] = ()  # more for `ray start`, where the last of a name counts

    def arguments(self) -> list[str]:
        role = [f"--address={self.join}"]
        if self.join is None:
            role = ["--head", f"--port={self.port}", "--include-dashboard=false"]
        counts = {"--num-cpus": self.cpus, "--num-gpus": self.gpus}
        return [
            *role,
            *(f"{flag}={count}" for flag, count in counts.items() if count is not None),
            f"--resources={json.dumps({'TPU': 0})}",  # looking for TPUs asks a metadata address
            # Free ports, so that nodes can share a machine.
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--dashboard-agent-listen-port=0",
            "--disable-usage-stats",
            "--block",
            *self.flags,
        ]


class Node:
    """A Ray node in a child process, which ends when this process does, however that happens."""

    def __init__(self, spec: NodeSpec, logs: Path) -> None:
        spec.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # With this file in its home folder, Ray believes that it knows its cloud.
        (spec.home / "ray_bootstrap_config.yaml").write_text("{}\n")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_WITHHELD)}
        environment |= ray_environment(spec.token, spec.loopback) | {
            "HOME": str(spec.home),
            "CODES_HOME": str(spec.home.parent),  # where workers keep their compiled solvers
            "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise move with HOME
            "PYTHONUNBUFFERED": "1",
        }
        logs.mkdir(parents=True, exist_ok=True)
        self._home = spec.home
        self._mark: IO[str] | None = None
        name = f"ray-{socket.gethostname()}"
        for killed in filter(is_abandoned, logs.glob(f"{glob.escape(name)}-*[0-9].log")):
            killed.unlink(missing_ok=True)
        self._log = logs / f"{name}-{os.getpid()}-{time.time_ns()}.log"
        self._failure_log = logs / f"{name}-failed.log"
        with self._log.open("w") as output:
            with suppress(OSError):  # the lock lasts for as long as the node has the file open
                fcntl.flock(output, fcntl.LOCK_EX)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "codes_services.worker.node_main", *spec.arguments()],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )

    def wait_until_started(self, stopping: threading.Event | None = None) -> None:
        stopping = stopping or threading.Event()
        deadline = time.monotonic() + _START_SECONDS
        while _STARTED not in (text := self._log.read_text(errors="replace")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                if "AuthenticationError" in text:
                    raise ServiceError(
                        "the Ray head refused the token: give the service's CODES_TOKEN or, where "
                        f"it has none, its CODES_HOME (see {self._failure_log})"
                    )
                last = text.strip().splitlines()[-1:] or ["no output"]
                raise ServiceError(f"Ray did not start: {last[0]} (see {self._failure_log})")
            if stopping.wait(0.05):
                return
        with suppress(OSError):  # some clusters' file systems have no locks
            self._mark = self._mark or _open_mark(self._home)
            fcntl.flock(self._mark, fcntl.LOCK_SH)

    def stop(self) -> None:
        """A node that has joined a head first waits for its segments to be handed back."""
        if self._mark is not None:
            self._mark.close()
        if self.process.stdin is not None and not self.process.stdin.closed:
            stop_child(self.process, LEAVING_SECONDS + 5)
            end_session(self.process.pid)  # in case it was killed, and could not do that itself
        with suppress(FileNotFoundError):
            if self.process.returncode == 0:
                self._log.unlink()
            else:
                self._log.replace(self._failure_log)


def _open_mark(home: Path) -> IO[str]:
    return (home / f"{socket.gethostname()}.up").open("a+")


def is_up(home: Path) -> bool:
    """Whether a node with this home folder runs on this machine."""
    try:
        with _open_mark(home) as mark:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def stop_child(process: subprocess.Popen[bytes], patience: float = 15) -> None:
    """End a child that watches its standard input."""
    if process.stdin is not None:
        with suppress(BrokenPipeError):
            process.stdin.close()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()

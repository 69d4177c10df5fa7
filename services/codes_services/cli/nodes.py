"""`codes worker` and `codes head`."""

from __future__ import annotations

import logging
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from codes_core.errors import InputError
from codes_services.cli import hosts, options
from codes_services.errors import ServiceError

if TYPE_CHECKING:
    from codes_services.worker.node import NodeSpec

log = logging.getLogger(__name__)

RAY_PORT = 6379
_REJOIN_SECONDS = 600.0
RayFlags = Annotated[
    list[str] | None, typer.Argument(metavar="[-- FLAGS]", help="More flags for `ray start`.")
]


def worker(
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="The service's Ray head.")],
    flags: RayFlags = None,
    workers: options.Workers = None,
    gpus: Annotated[
        int | None, typer.Option(min=0, help="GPUs to offer. [default: all that are visible]")
    ] = None,
    wait: Annotated[
        str | None,
        typer.Option(
            help="How long to try to join. [default: once, and 10m after losing the head]"
        ),
    ] = None,
    rejoin: Annotated[bool, typer.Option(help="Join again after losing the head.")] = True,
    home: options.Home = None,
    token: options.Token = None,
) -> None:
    """Join this machine to a service, with the CPUs and GPUs that are allotted to it."""
    from codes_core.schema import parse_duration
    from codes_services.cli.backend import check_reachable, joining_node
    from codes_services.logs import configure_logs

    settings, patience = options.settings(), parse_duration(wait) if wait else 0
    spec = joining_node(settings, address, workers, gpus, "--address")
    _refuse_http(address)
    configure_logs()
    deadline = time.monotonic() + patience
    with suppress(KeyboardInterrupt):
        while True:
            try:
                check_reachable(address, "--address")
                _run(replace(spec, flags=tuple(flags or ())), settings.home, f"Joined {address}")
                if not rejoin:
                    log.warning("no longer a node of the Ray head at %s", address)
                    return
                log.warning("lost the Ray head at %s, and will join it again", address)
                deadline = time.monotonic() + (patience or _REJOIN_SECONDS)
            except (InputError, ServiceError):
                if time.monotonic() >= deadline:
                    raise
            time.sleep(1)


def _refuse_http(address: str) -> None:
    """Ray would wait there for minutes, and say nothing."""
    import httpx

    with suppress(httpx.HTTPError, httpx.InvalidURL):
        httpx.get(f"http://{address}/healthz", timeout=2, trust_env=False, verify=False)
        cause = f"{address} is a web port; give Ray's, which `codes serve` prints after `Workers`"
        raise InputError(cause, "--address")


def head(
    flags: RayFlags = None,
    host: options.Host = "127.0.0.1",
    port: Annotated[int, options.port("For workers and the coordinator.")] = RAY_PORT,
    home: options.Home = None,
    token: options.Token = None,
) -> None:
    """Run a Ray head alone, with no slots, for `codes serve --ray-address` and workers to join."""
    from codes_services.access.guard import is_loopback
    from codes_services.cli.backend import backend_node, with_shared_token
    from codes_services.cli.http_server import listen

    settings = hosts.settings_to_serve(host).model_copy(update={"ray_address": None})
    spec = with_shared_token(settings, backend_node(settings, 0, is_loopback(host), port))
    listen(host, spec.port, "--port").close()
    with suppress(KeyboardInterrupt):
        started = f"Ray head at {hosts.public_name(host)}:{spec.port}"
        _run(replace(spec, gpus=0, flags=tuple(flags or ())), settings.home, started)
        raise ServiceError(f"Ray ended; see {settings.home / 'logs'}")


def _run(spec: NodeSpec, home: Path, started: str) -> None:
    """Keep a node until it ends, or until Ctrl-C or SIGTERM."""
    from codes_services.worker.node import Node

    node = Node(spec, home / "logs")
    try:
        node.wait_until_started()
        log.info("%s", started)
        node.process.wait()
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a batch script may pass on a second one
        log.info("leaving")
        raise
    finally:
        node.stop()

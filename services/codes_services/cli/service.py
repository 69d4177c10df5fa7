"""`codes serve` and `codes worker`."""

from __future__ import annotations

import socket
import sys
import time
from contextlib import ExitStack, closing, suppress
from typing import Annotated

import typer

from codes_core.errors import InputError
from codes_services.cli import options
from codes_services.errors import ServiceError

_RAY_PORT = 6379


def _port(text: str) -> typer.models.OptionInfo:
    return typer.Option(min=0, max=65535, help=text)


def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, _port("Of the REST API.")] = 8000,
    dashboard_port: Annotated[int, _port("Of optuna-dashboard.")] = 8080,
    ray_port: Annotated[
        int | None, _port(f"For workers. [default: a free one on loopback, else {_RAY_PORT}]")
    ] = None,
    workers: options.Workers = None,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    ray_address: options.RayAddress = None,
    token: options.Token = None,
) -> None:
    """Run the controller, the coordinator, the dashboard and, with no Ray address, workers."""
    from codes_services.cli.backend import Backend, backend_node, with_shared_token
    from codes_services.cli.http_server import listen, serving
    from codes_services.controller.app import create_app
    from codes_services.dashboard import create_dashboard
    from codes_services.guard import is_loopback
    from codes_services.logs import configure_logs
    from codes_services.store.database import Database

    settings, loopback = options.settings(), is_loopback(host)
    if not loopback and settings.token is None:
        raise InputError(f"serving on {host} needs a token; set CODES_TOKEN", "--host")
    configure_logs()
    node = backend_node(settings, workers, loopback, ray_port or (None if loopback else _RAY_PORT))
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        api, board = listen(host, port, "--port"), listen(host, dashboard_port, "--dashboard-port")
        if node.join is None:
            listen(host, node.port, "--ray-port").close()
        db = stack.enter_context(closing(Database(settings)))
        backend = stack.enter_context(Backend(settings, with_shared_token(settings, node)))
        stack.enter_context(serving(create_dashboard(db, settings.token), board))
        stack.enter_context(serving(create_app(db, settings.token), api))
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        name = f"[{name}]" if ":" in name else name
        print(
            f"REST API   http://{name}:{api.getsockname()[1]}/docs\n"
            f"Dashboard  http://{name}:{board.getsockname()[1]}\n"
            f"Workers    codes worker --address {node.join or f'{name}:{node.port}'}",
            file=sys.stderr,
        )
        while backend.error is None:
            time.sleep(0.2)
        raise backend.error


def worker(
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="The service's Ray head.")],
    workers: options.Workers = None,
    gpus: Annotated[
        int | None, typer.Option(min=0, help="GPUs to offer. [default: all that are visible]")
    ] = None,
    home: options.Home = None,
    token: options.Token = None,
) -> None:
    """Join this machine to a service, with the CPUs and GPUs that are allotted to it."""
    from codes_services.cli.backend import check_reachable, joining_node
    from codes_services.worker.node import Node

    settings = options.settings()
    spec = joining_node(settings, address, workers, gpus, "--address")
    check_reachable(address, "--address")
    node = Node(spec, settings.home / "logs")
    try:
        with suppress(KeyboardInterrupt):
            node.wait_until_started()
            print(f"Joined {address}. Ctrl-C leaves.", file=sys.stderr)
            node.process.wait()
            raise ServiceError(f"lost the Ray head at {address}")
    finally:
        node.stop()

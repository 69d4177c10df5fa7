"""Seeing a tuning through: running it if embedded, showing progress, and saving its model."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.live import Live

from codes_core.errors import InputError
from codes_services.cli import render
from codes_services.cli.backend import Backend, backend_node, check_reachable
from codes_services.cli.connection import Connection
from codes_services.cli.options import check_writable
from codes_services.client import Json
from codes_services.errors import ServiceError

_POLL_SECONDS = 0.5
_LINE_SECONDS = 10
_INTERRUPTED = 130
_TRIES = 5


@dataclass
class Follower:
    connection: Connection
    workers: int | None
    out: Path | None
    detach: bool
    as_json: bool
    started: float | None  # when the command began, which is when its budget did

    def __post_init__(self) -> None:
        """Refuse what cannot work before a tuning is stored."""
        if self.out is not None:
            check_writable(self.out)
        if self.connection.db is None:
            if self.workers is not None:
                raise InputError("the server has its own workers; see `codes worker`", "--workers")
            return
        self._node = backend_node(self.connection.settings, self.workers)
        if self.detach:
            raise InputError("needs a running service; set CODES_SERVER", "--detach")
        if self._node.join is not None:
            check_reachable(self._node.join, "CODES_RAY_ADDRESS")
        elif self.workers == 0:
            raise InputError("a tuning needs at least one worker", "--workers")

    def follow(self, tuning: Json, dataset: str) -> None:
        if not self.detach:
            tuning = self._wait(tuning)
        client, path = self.connection.client, None
        if tuning["chosen"]:
            path = (
                self.out or self.connection.settings.home / "models" / f"{tuning['id']}.safetensors"
            )
            client.pull(tuning["id"], path)
        if self.as_json:
            render.print_json(tuning)
        else:
            render.result(tuning, client.pareto(tuning["id"]))
        if path is not None:
            has_parameters = client.request("GET", f"/v1/datasets/{tuning['dataset']}")[
                "n_parameters"
            ]
            console = render.err if self.as_json else render.out
            render.next_steps(console, str(path), dataset, bool(has_parameters))
        if not self.detach and tuning["state"] != "completed":
            raise ServiceError(f"tuning {tuning['id']} is {tuning['state']}: {tuning['reason']}")

    def _wait(self, tuning: Json) -> Json:
        client, tuning_id = self.connection.client, tuning["id"]
        with ExitStack() as stack:
            try:
                backend = stack.enter_context(self._backend(tuning_id))
                with _display() as show:
                    while tuning["state"] in ("queued", "running"):
                        show(tuning)
                        time.sleep(_POLL_SECONDS)
                        tuning = client.tuning(tuning_id)
                        if backend is not None and backend.error is not None:
                            client.control(tuning_id, "pause")
                            raise ServiceError(
                                f"{backend.error}; see {self._log(tuning_id)}, and go on with "
                                f"`codes resume {tuning_id}`"
                            )
            except KeyboardInterrupt:
                self._leave(tuning_id)
        return tuning

    def _leave(self, tuning_id: str) -> None:
        if self.connection.db is None:
            message = f"The tuning goes on. Stop it with `codes cancel {tuning_id}`."
        else:
            self.connection.client.control(tuning_id, "pause")
            message = f"Paused. Go on with `codes resume {tuning_id}`."
        render.err.print(message)
        raise typer.Exit(_INTERRUPTED)

    def _log(self, tuning_id: str) -> Path:
        return self.connection.settings.home / "logs" / f"{tuning_id}.log"

    @contextmanager
    def _backend(self, tuning_id: str) -> Iterator[Backend | None]:
        if self.connection.db is None:
            yield None
            return
        arguments = [f"--only={tuning_id}", *([f"--since={self.started}"] if self.started else [])]
        self._log(tuning_id).parent.mkdir(exist_ok=True)
        with (
            self._log(tuning_id).open("a") as output,
            Backend(self.connection.settings, self._node, arguments, output, _TRIES) as backend,
        ):
            yield backend


@contextmanager
def _display() -> Iterator[Callable[[Json], None]]:
    """A table that is redrawn on a terminal, and a line now and then elsewhere."""
    if render.err.is_terminal:
        with Live(console=render.err, transient=True, auto_refresh=False) as live:
            yield lambda tuning: live.update(render.progress(tuning), refresh=True)
        return
    printed = -math.inf

    def show(tuning: Json) -> None:
        nonlocal printed
        if time.monotonic() - printed >= _LINE_SECONDS:
            printed = time.monotonic()
            render.err.print(render.progress_line(tuning))

    yield show

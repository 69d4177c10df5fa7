"""Lets trials share a GPU for training, and gives it to one of them alone for timing."""

from __future__ import annotations

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


class DeviceGate:
    """A readers-writer lock between processes. Without a path it lets everyone through."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path

    @contextmanager
    def hold(self, *, alone: bool) -> Iterator[None]:
        with ExitStack() as held:
            if self._path is not None:
                use = held.enter_context(self._path.open("a"))
                # Whoever waits keeps the turnstile, so sharers cannot starve one who needs it all.
                with self._path.with_suffix(".turnstile").open("a") as turnstile:
                    fcntl.flock(turnstile, fcntl.LOCK_EX)
                    fcntl.flock(use, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield

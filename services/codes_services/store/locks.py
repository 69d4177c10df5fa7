"""Locks between processes: advisory on PostgreSQL, and a file beside a SQLite database."""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError


class Lock:
    """Ends with the process that holds it."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._key = zlib.crc32(f"codes-hpo {name}".encode())
        self._connection: Connection | None = None
        self._file = None
        if engine.dialect.name == "sqlite":
            self._file = FileLock(f"{engine.url.database}.{name}.lock", thread_local=False)

    def try_acquire(self) -> bool:
        if self._file is not None:
            with suppress(Timeout):
                self._file.acquire(blocking=False)
            return self._file.is_locked
        self._connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        if self._connection.scalar(select(func.pg_try_advisory_lock(self._key))):
            return True
        self._connection.close()
        self._connection = None
        return False

    def check(self) -> None:
        """Raise if the lock has been lost. An advisory lock lasts as long as its connection."""
        if self._connection is not None:
            self._connection.scalar(select(1))

    def release(self) -> None:
        if self._file is not None:
            self._file.release()
        elif self._connection is not None:
            with suppress(DBAPIError):
                self._connection.invalidate()  # or the pool would keep it, and the lock with it
                self._connection.close()
            self._connection = None

    @contextmanager
    def held(self) -> Iterator[None]:
        while not self.try_acquire():
            time.sleep(0.05)
        try:
            yield
        finally:
            self.release()

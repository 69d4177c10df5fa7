"""What the service needs to know of the file system."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

DISK_FULL = "waiting for space: the artifact disk is full"
_FULL_BYTES = 2**20  # with less than this free, a transaction may find no room
_PREFIX, _MARK = "codes-", ".held"


def short_temp_folder() -> Path:
    """A place for sockets, whose paths may have 107 bytes. Ray's take up most of those."""
    folder = tempfile.gettempdir()
    return Path(folder if len(folder) <= 16 else "/tmp")


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def has_room(folder: Path) -> bool:
    return shutil.disk_usage(folder).free >= _FULL_BYTES


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a private temporary folder. If this process is killed, the next one here removes it."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(parent)
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made))
        mark = stack.enter_context((folder / ".holding").open("w"))
        with suppress(OSError):  # some clusters' file systems have no locks
            fcntl.flock(mark, fcntl.LOCK_EX)
            Path(mark.name).rename(folder / _MARK)
        yield folder


def clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        if is_abandoned(folder / _MARK):
            shutil.rmtree(folder, ignore_errors=True)


def is_abandoned(path: Path) -> bool:
    """Say whether this is a file of this user's on which no process holds a lock."""
    with suppress(OSError):
        if path.lstat().st_uid == os.getuid():
            with path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False

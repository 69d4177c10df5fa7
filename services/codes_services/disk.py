"""What the service needs to know of the file system."""

from __future__ import annotations

import errno
import tempfile


def short_temp_folder() -> str:
    """A place for sockets, whose paths may have 107 bytes. Ray's take up most of those."""
    folder = tempfile.gettempdir()
    return folder if len(folder) <= 16 else "/tmp"


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)

"""Listening addresses: when they need a token, and what to call them."""

from __future__ import annotations

import socket
from typing import TYPE_CHECKING

from codes_core.errors import InputError
from codes_services.cli import options

if TYPE_CHECKING:
    from codes_services.settings import Settings


def settings_to_serve(host: str) -> Settings:
    """Off loopback there is always a token."""
    from codes_services.access.guard import is_loopback
    from codes_services.logs import configure_logs

    loaded = options.settings()
    if not is_loopback(host) and loaded.token is None:
        raise InputError(f"serving on {host} needs a token; set CODES_TOKEN", "--host")
    configure_logs()
    return loaded


def public_name(host: str) -> str:
    """What to call a listening address in a URL."""
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"[{name}]" if ":" in name else name

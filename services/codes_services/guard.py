"""Who may talk to the controller and the dashboard."""

from __future__ import annotations

import base64
import ipaddress
import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(status: int, cause: str, field: str | None = None) -> JSONResponse:
    """The body of every error: `detail` to show, and `field` and `cause` to act on."""
    detail = f"{field}: {cause}" if field else cause
    return JSONResponse({"detail": detail, "field": field, "cause": cause}, status)


class Guard:
    """Asks for the token where there is one, and turns away pages from other sites."""

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        open_paths: Collection[str] = (),
        read_only: bool = False,
    ) -> None:
        self.app = app
        self.token = token
        self.open_paths = open_paths
        self.read_only = read_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        checked = scope["type"] == "http" and scope["path"] not in self.open_paths
        response = self._objection(scope["method"], Headers(scope=scope)) if checked else None
        await (response or self.app)(scope, receive, send)

    def _objection(self, method: str, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        origin = headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host:
            return refusal(403, "requests from another site's pages are refused", "Origin")
        if self.token is None and not is_loopback(_host_name(host)):
            # A name that is not loopback's may have been pointed here by someone else's DNS.
            return refusal(403, "without a token, only loopback names are served", "Host")
        offered = _offered_token(headers.get("authorization", ""))
        if self.token is not None and not secrets.compare_digest(offered, self.token.encode()):
            response = refusal(401, "the token is missing or wrong", "Authorization")
            response.headers["WWW-Authenticate"] = 'Basic realm="codes: the token is the password"'
            return response
        if self.read_only and method not in ("GET", "HEAD"):
            return refusal(403, "the dashboard is read-only")
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _offered_token(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""

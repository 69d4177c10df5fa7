"""Refusing a request's body once it is too large, whether or not it states its length."""

from __future__ import annotations

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_JSON_BYTES, MAX_MODEL_BYTES = 2**20, 2**28


class BodyLimit:
    def __init__(self, app: ASGIApp, upload_bytes: int) -> None:
        self.app, self.upload_bytes = app, upload_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = MAX_MODEL_BYTES if scope["path"] == "/v1/models" else MAX_JSON_BYTES
        if scope["method"] == "PUT" and scope["path"].startswith("/v1/datasets/"):
            limit = self.upload_bytes
        stated, size = int(Headers(scope=scope).get("content-length", 0)), 0

        async def receive_counted() -> Message:
            nonlocal size
            if stated <= limit:
                message = await receive()
                if (size := size + len(message.get("body", b""))) <= limit:
                    return message
            raise HTTPException(413, f"the body may have {limit / 2**20:,.6g} MiB at most")

        await self.app(scope, receive_counted, send)

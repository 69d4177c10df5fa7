"""optuna-dashboard on our database, behind the token and read-only."""

from __future__ import annotations

from typing import cast

import optuna_dashboard
from a2wsgi import WSGIMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp

from codes_services.access.guard import Guard
from codes_services.store.database import Database


def create_dashboard(database: Database, token: str | None) -> ASGIApp:
    app = cast(ASGIApp, WSGIMiddleware(optuna_dashboard.wsgi(database.optuna_storage)))
    router = Router([Route("/healthz", lambda _: JSONResponse({"status": "ok"})), Mount("/", app)])
    return Guard(router, token, open_paths=("/healthz",), read_only=True)

"""optuna-dashboard on our database, behind the token and read-only."""

from __future__ import annotations

from typing import cast

import optuna_dashboard
from a2wsgi import WSGIMiddleware
from starlette.types import ASGIApp

from codes_services.guard import Guard
from codes_services.store.database import Database


def create_dashboard(database: Database, token: str | None) -> ASGIApp:
    app = WSGIMiddleware(optuna_dashboard.wsgi(database.optuna_storage))
    return Guard(cast(ASGIApp, app), token, read_only=True)

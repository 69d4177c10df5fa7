"""Shorthand for the columns of a migration."""

from typing import Any

import sqlalchemy as sa


def required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]

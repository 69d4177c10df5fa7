"""Settings, from flags or `CODES_*` environment variables."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CODES_", env_ignore_empty=True)

    home: Path = Field(Path("~/.codes"), validate_default=True)
    database_url: str | None = Field(None, repr=False)
    ray_address: str | None = None
    token: str | None = Field(None, repr=False)
    server: str | None = None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        values = self.model_dump(exclude_none=True)
        return {f"CODES_{name.upper()}": str(value) for name, value in values.items()}

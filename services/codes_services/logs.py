"""Logs as one JSON object per line, on standard error."""

from __future__ import annotations

import io
import json
import logging
from datetime import UTC, datetime

_FIELDS = ("run", "study", "trial", "state")  # which a call may give as `extra`


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class AsLog(io.TextIOBase):
    """A stream for a library that prints, as Ray does of lost nodes."""

    def __init__(self, logger: str) -> None:
        self._log = logging.getLogger(logger)

    def write(self, text: str) -> int:
        if text.strip():
            self._log.warning("%s", text.strip())
        return len(text)


def configure_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("codes_services").setLevel(logging.INFO)

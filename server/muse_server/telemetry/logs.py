"""One JSON object a line, on standard error."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str] = ContextVar("request_id")


def log_as_json(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(role))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("muse_server").setLevel(level.upper())


class _Formatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        """A record's `extra={"fields": {...}}` become keys."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "message": record.getMessage(),
            "request_id": request_id.get(None),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Its type and place, but not its text, which can quote a request.
            line["error"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            line["stack"] = [f"{each.filename}:{each.lineno} {each.name}" for each in frames]
        return json.dumps({name: value for name, value in line.items() if value is not None})

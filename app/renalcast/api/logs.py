"""JSON logs on standard error. They name routes, callers and outcomes, never content."""

import logging
import sys
import traceback
from contextlib import suppress
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict


class _StandardError:
    def msg(self, line: str) -> None:
        # A full disk under the log must not fail a request.
        with suppress(OSError):
            sys.stderr.write(line + "\n")

    info = warning = error = msg


def _without_exception_text(_logger: object, _level: str, event: EventDict) -> EventDict:
    """Keep an exception's type and place. Its message may quote a patient's data."""
    if error := event.pop("exc_info", None):
        error = error[1] if isinstance(error, tuple) else error
        event["exception"] = type(error).__name__
        frames = traceback.extract_tb(getattr(error, "__traceback__", None))
        event["traceback"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event


def _as_json(_logger: object, _level: str, event: EventDict) -> str:
    return orjson.dumps(event, default=str).decode()


_PROCESSORS: list[Any] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", key="time"),
    _without_exception_text,
    _as_json,
]

log = structlog.wrap_logger(
    _StandardError(), _PROCESSORS, structlog.make_filtering_bound_logger(logging.INFO)
).bind()


def capture_library_logs() -> None:
    """Give other libraries' warnings the same form. Below that level, httpx logs whole URLs."""
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *_PROCESSORS]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)

"""The server's own log: text on stderr, or JSON lines on stdout."""

from __future__ import annotations

import logging
import os
import sys

import structlog

log = structlog.get_logger()


def configure(format: str) -> None:
    stream = sys.stdout if format == "json" else sys.stderr
    renderer = (
        structlog.processors.JSONRenderer()
        if format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=stream.isatty() and not os.environ.get("NO_COLOR"),
            repr_native_str=True,  # Users' text may hold control characters.
            exception_formatter=structlog.dev.plain_traceback,
            sort_keys=False,
        )
    )
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    # Through `logging`, so that uvicorn's lines look the same and a closed stream stops nothing.
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler(stream)
    handler.setFormatter(formatter(processor=renderer, foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("barca_serve").setLevel(logging.INFO)
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=lambda: logging.getLogger("barca_serve"),
        cache_logger_on_first_use=True,
    )

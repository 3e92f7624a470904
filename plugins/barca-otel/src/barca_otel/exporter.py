"""The process that reads events from stdin, and sends their spans. Its argument is its log file."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from pkgutil import resolve_name
from queue import Empty, Full, Queue
from threading import Event, Thread

from barca_otel.settings import PROTOCOLS, protocol_name

BATCH = 512
_MOST_WAITING = 500_000  # Events. More than that come only while the collector is down.
_LINGER = 0.2  # Seconds that a span waits for others to be sent with.
_LARGEST_LOG = 1 << 20
log = logging.getLogger("barca_otel")


class Inbox:
    """It keeps the pipe empty, whatever the rest of this process is waiting for."""

    def __init__(self) -> None:
        self._lines: Queue[bytes] = Queue(_MOST_WAITING)
        self.is_closed = Event()
        Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in sys.stdin.buffer:
            with suppress(Full):
                self._lines.put_nowait(line)
        self.is_closed.set()
        self._lines.put(b"")

    def take(self) -> list[bytes]:
        """The next lines. The last of all is empty."""
        lines, deadline = [self._lines.get()], time.monotonic() + _LINGER
        with suppress(Empty):
            while lines[-1] and len(lines) < BATCH:
                lines.append(self._lines.get(timeout=max(0, deadline - time.monotonic())))
        return lines


def _log_to(path: str) -> None:
    from logging.handlers import RotatingFileHandler

    if os.path.isdir(os.path.dirname(path)):
        file = RotatingFileHandler(path, maxBytes=_LARGEST_LOG, backupCount=1, delay=True)
        logging.basicConfig(handlers=[file], format="%(asctime)s %(levelname)s %(message)s")


def _export(inbox: Inbox) -> None:
    from opentelemetry.sdk.trace.export import SpanExportResult

    from barca_otel.spans import Traces

    exporter, traces = resolve_name(PROTOCOLS[protocol_name()].exporter)(), Traces()
    is_over = False
    while not is_over:
        lines = inbox.take()
        for line in lines:
            if line.endswith(b"\n"):  # Else its writer has died.
                traces.add(json.loads(line))
        if is_over := not lines[-1]:
            traces.interrupt_all()
        if (spans := traces.take()) and exporter.export(spans) is not SpanExportResult.SUCCESS:
            log.error("%d spans were not delivered", len(spans))
            is_over |= inbox.is_closed.is_set()  # Each further batch would take as long to fail.
    exporter.shutdown()


def main() -> None:
    inbox = Inbox()
    # A signal to a whole service stops its runs too, and it is their end that is yet to be sent.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _log_to(sys.argv[1])
    try:
        _export(inbox)
    except Exception:
        log.exception("the exporter has stopped")
    os._exit(0)  # The reader may still hold stdin, which would fail an orderly exit.


if __name__ == "__main__":
    main()
